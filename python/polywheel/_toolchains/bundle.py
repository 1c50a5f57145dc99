"""One file that carries downloads to a machine with no network.

It is a plain tar. `bundle.json` comes first, with the format's version and the SHA-256 of every
other member: `polywheel.lock`, `downloads/NAME` and `wheelhouse/[INDEX/]NAME.whl`.
"""

from __future__ import annotations

import hashlib
import io
import lzma
import re
import tarfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec

from polywheel._base import files, state
from polywheel._base.context import Context
from polywheel._base.errors import ToolchainError
from polywheel._base.freshness import sha256
from polywheel._toolchains import lockfile, pins, stored
from polywheel._toolchains.model import Pin
from polywheel._toolchains.streams import CHUNK

VERSION = 1
_INDEX = "bundle.json"
_MEMBER = re.compile(
    r"polywheel\.lock|downloads/(?:(?P<digest>[0-9a-f]{64})|git-[0-9a-f]{40,64})"
    r"|wheelhouse/(?:[0-9a-f]+/)?\w[\w.+!-]*\.whl"
)
_DAMAGE = (
    tarfile.TarError,
    EOFError,
    zlib.error,
    lzma.LZMAError,
    msgspec.DecodeError,
    UnicodeDecodeError,
)


class _Index(stored.Versioned):
    members: dict[str, str]


def write(ctx: Context, path: Path, pinned: Sequence[Pin], wheels: Mapping[str, Path]) -> None:
    """Pack these toolchains, whose downloads the store must hold, and these wheels."""
    with stored.workshop(ctx, "downloads", path, str(path)) as scratch:
        lockfile.write(scratch / lockfile.NAME, pinned)
        members = {lockfile.NAME: scratch / lockfile.NAME}
        for name in sorted(name for pin in pinned for name in pin.downloads):
            members[f"downloads/{name}"] = stored.download_path(ctx, name)
        members |= {f"wheelhouse/{name}": wheels[name] for name in sorted(wheels)}
        digests = {name: sha256(source) for name, source in members.items()}
        for name, digest in digests.items():
            if not _fits(name, digest):
                raise ToolchainError(
                    f"{members[name]} is damaged", hint="run `invoke cache.verify --repair`"
                )
        index = state.to_json(_Index(VERSION, digests))
        with files.replacing(path) as partial, tarfile.open(partial, "w") as archive:
            archive.addfile(_header(_INDEX, len(index)), io.BytesIO(index))
            for name, source in members.items():
                with source.open("rb") as file:
                    archive.addfile(_header(name, source.stat().st_size), file)


def read(ctx: Context, path: Path) -> tuple[list[Pin], list[str]]:
    """Put a bundle in the store, once all of it is verified. Return its pins and its wheels."""
    if not path.is_file():
        raise ToolchainError(f"there is no file {path}", hint="make one with `invoke cache.export`")
    with (
        stored.writing(ctx, path.name),
        stored.workshop(ctx, "downloads", path, str(path)) as scratch,
    ):
        try:
            with tarfile.open(path) as archive:
                names = _extract(archive, path, scratch)
        except (OSError, *_DAMAGE) as error:
            # A bundle may have been compressed since, and damage to that has no error number.
            if isinstance(error, OSError) and error.errno:
                raise
            raise _damaged(path, "it is cut short, or is another kind of file") from None
        pinned = lockfile.read(scratch / lockfile.NAME)
        for name in sorted(names - {lockfile.NAME}):
            (ctx.store / name).parent.mkdir(parents=True, exist_ok=True)
            (scratch / name).replace(ctx.store / name)
        pins.remember(ctx, pins.of_bundles(ctx), pinned)
    return pinned, sorted(Path(name).name for name in names if name.endswith(".whl"))


def _header(name: str, size: int) -> tarfile.TarInfo:
    header = tarfile.TarInfo(name)
    header.size = size
    return header


def _fits(name: str, digest: str) -> bool:
    named = _MEMBER.fullmatch(name)
    return named is not None and named["digest"] in (None, digest)


def _damaged(path: Path, reason: str) -> ToolchainError:
    return ToolchainError(
        f"{path} is not an intact bundle: {reason}", hint="copy it again, or export it again"
    )


def _extract(archive: tarfile.TarFile, path: Path, scratch: Path) -> set[str]:
    first = archive.next()
    fit = first and first.name == _INDEX and first.isreg() and first.size <= 16 * CHUNK
    file = archive.extractfile(first) if first and fit else None
    if file is None:
        raise _damaged(path, f"it does not start with {_INDEX}")
    expected = stored.decoded(file.read(), _Index, VERSION, path).members
    found = set()
    while member := archive.next():
        name = member.name
        file = archive.extractfile(member) if member.isreg() else None
        if file is None or name not in expected or not _fits(name, expected[name]):
            raise _damaged(path, f"{name} does not belong in it")
        digest = hashlib.sha256()
        (scratch / name).parent.mkdir(parents=True, exist_ok=True)
        with (scratch / name).open("wb") as copy:
            while block := file.read(CHUNK):
                digest.update(block)
                copy.write(block)
        if digest.hexdigest() != expected[name]:
            raise _damaged(path, f"{name} has the wrong SHA-256")
        found.add(name)
    if missing := sorted(expected.keys() - found):
        raise _damaged(path, f"{missing[0]} is missing")
    return found
