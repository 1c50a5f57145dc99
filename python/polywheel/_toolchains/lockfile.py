"""Reads and writes `polywheel.lock`."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from polywheel._base import files
from polywheel._base.errors import ConfigError
from polywheel._config.load import read_toml
from polywheel._toolchains.model import Pin

NAME = "polywheel.lock"
VERSION = 1

_HEADER = "# Written by polywheel. Commit it, and update it with `invoke lock`.\n"
_REMEDY = "restore it from version control, or delete it and run `invoke lock`"
# A conda package's name starts with its channel's subfolder.
_REGISTRY_FILE = re.compile(r"(?:[\w-]+/)?\w[^/\s]*")


def read(path: Path) -> list[Pin]:
    """Return a lock's pins. A lock that does not exist has none."""
    if not path.exists():
        return []
    try:
        data = read_toml(path)
    except ConfigError as error:
        raise ConfigError(error.message, details=error.details, hint=_REMEDY) from None
    version = data.pop("version", None)
    if type(version) is not int or version < 1:
        raise ConfigError(f"{path} does not state its format's version", hint=_REMEDY)
    if version > VERSION:
        raise ConfigError(
            f"{path} has format {version}, and this polywheel reads up to {VERSION}",
            hint="upgrade polywheel",
        )
    try:
        pins = msgspec.convert(data.pop("toolchain", []), list[Pin])
        mistakes = [*_mistakes(pins), *(f"{key} is not a key of the lock" for key in data)]
    except msgspec.ValidationError as error:
        mistakes = [str(error).replace("`$", "`toolchain")]
    if mistakes:
        raise ConfigError(f"{path} is damaged", details=mistakes, hint=_REMEDY)
    return pins


def write(path: Path, pins: Iterable[Pin]) -> bool:
    """Write pins in a fixed order, one file to a line, so that a change reads well in a diff."""
    lines = [f"{_HEADER}version = {VERSION}"]
    for pin in sorted(set(pins), key=lambda pin: (pin.name, pin.question)):
        lines += ["", "[[toolchain]]"]
        lines += _assignments(pin, "name", "platform", "source")
        lines.append(f"request = [{', '.join(map(_quoted, pin.request))}]")
        lines += _assignments(pin, "python", "commit")
        if pin.files:
            rows = (", ".join(_assignments(f, "channel", "file", "sha256")) for f in pin.files)
            lines += ["files = [", *(f"  {{ {row} }}," for row in rows), "]"]
    return files.write(path, "\n".join(lines) + "\n")


def _assignments(record: object, *keys: str) -> list[str]:
    return [f"{key} = {_quoted(getattr(record, key))}" for key in keys if getattr(record, key)]


def _quoted(text: str) -> str:
    return '"' + re.sub(r'["\\\x00-\x1f\x7f]', lambda m: f"\\u{ord(m[0]):04x}", text) + '"'


def _mistakes(pins: list[Pin]) -> Iterator[str]:
    answers: dict[object, tuple[str, ...]] = {}
    for pin in pins:
        if answers.setdefault((pin.name, pin.question), pin.downloads) != pin.downloads:
            yield f"{pin.name} is pinned twice, to different contents"
        # A misspelt pin would match nothing, and its toolchain would be trusted afresh.
        if not re.fullmatch("any|linux-[a-z0-9_]+", pin.platform):
            yield f"{pin.name}: {pin.platform!r} is not a platform"
        if not (pin.name and all(file.file for file in pin.files)):
            yield "a toolchain or a file has no name"
        if pin.source == "git":
            if not re.fullmatch("[0-9a-f]{40}|[0-9a-f]{64}", pin.commit):
                yield f"{pin.name} needs a commit, in full and in lower case"
        elif pin.commit or not pin.files or (pin.source == "url" and len(pin.files) > 1):
            yield f"{pin.name} does not list the files of a {pin.source} source"
        for file in pin.files:
            if not re.fullmatch("[0-9a-f]{64}", file.sha256):
                yield f"{pin.name}: the sha256 of {file.file} is not 64 lower-case hex digits"
            if pin.source != "url" and not _REGISTRY_FILE.fullmatch(file.file):
                yield f"{pin.name}: {file.file!r} is not a package's file name"
