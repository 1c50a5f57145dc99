"""Wheels from a package index. uv resolves and installs them, and polywheel downloads them."""

from __future__ import annotations

import re
import sys
from pathlib import Path

from msgspec.structs import replace

from polywheel._base.errors import CommandError, ToolchainError
from polywheel._envs.uv import run_uv
from polywheel._toolchains import addresses, platforms
from polywheel._toolchains.download import download, is_kept
from polywheel._toolchains.failures import OfflineError
from polywheel._toolchains.model import Pin, PinnedFile
from polywheel._toolchains.sources import Job, packages, pypi_resolver

_LARGEST_SCRIPT = 1 << 20
# uv goes through sh when the interpreter's path is long or holds a space.
_SHEBANG = re.compile(rb"#!/bin/sh\n'''exec' .*\n' '''|#!/\S*python[\d.t]*$", re.MULTILINE)


def resolve(job: Job, request: Pin) -> Pin:
    pin = replace(request, python=job.table.python or "{}.{}".format(*sys.version_info))
    channel = addresses.public(job.table.index or "pypi")
    found = []
    for release in _releases(job, pin, list(job.table.pypi)):
        if not any(name.endswith(".whl") for name in release.files):
            raise ToolchainError(
                f"{release.name} is not a wheel", hint="name it with `git` or `path` instead"
            )
        name, (place, digest) = next(iter(release.files.items()))
        digest = digest or download(job.ctx, name, [place], None)
        found.append(PinnedFile(channel=channel, file=name, sha256=digest))
    return replace(pin, files=tuple(found))


def gather(job: Job, pin: Pin) -> Pin:
    """The lock has no URLs, so the index is asked where the missing files are today."""
    missing = [f for f in pin.files if not is_kept(job.ctx, f.file, f.sha256)]
    if not missing:
        return pin
    exact = ["==".join(found.file.split("-")[:2]) for found in missing]
    exact += [text for text in job.table.pypi if "@" in text or text.endswith(".whl")]
    places = {
        name: place
        for release in _releases(job, pin, exact, "--no-deps")
        for name, (place, _) in release.files.items()
    }
    gone = [found.file for found in missing if found.file not in places]
    if gone:
        raise ToolchainError(
            f"the index does not offer these locked files of {pin.name} for this machine",
            details=gone,
            hint=f"check the index, or run `invoke lock --update {pin.name}`",
        )
    packages.download_all(job.ctx, missing, lambda found: places[found.file])
    return pin


def install(job: Job, pin: Pin, tree: Path, final: Path) -> tuple[Pin, Path]:
    wheels = packages.under_their_names(job.ctx, gather(job, pin).files, job.scratch / "wheels")
    alone = ["--no-deps", "--no-index", "--no-cache", "--offline"]
    args = ["pip", "install", *alone, *_machine(job, pin), f"--target={tree}", *map(str, wheels)]
    try:
        run_uv(job.ctx, args, what=f"installing {pin.name}")
    except CommandError as error:
        raise ToolchainError(error.message, details=error.details, hint=error.hint) from None
    for script in tree.glob("bin/*"):
        _free_of_this_python(script)
    return pin, tree


def _free_of_this_python(script: Path) -> None:
    """A script names the interpreter that installed it, which the store outlives."""
    if script.is_file() and script.stat().st_size < _LARGEST_SCRIPT:
        content = script.read_bytes()
        if found := _SHEBANG.match(content):
            script.write_bytes(b"#!/usr/bin/env python3" + content[found.end() :])


def _machine(job: Job, pin: Pin) -> list[str]:
    flags = [f"--python={sys.executable}", *([f"--python-version={pin.python}"] * bool(pin.python))]
    if job.platform != platforms.host():
        processor, glibc = job.platform.removeprefix("linux-"), platforms.FOREIGN_GLIBC
        flags.append(f"--python-platform={processor}-manylinux_{glibc.replace('.', '_')}")
    return flags


def _releases(
    job: Job, pin: Pin, requirements: list[str], *flags: str
) -> list[pypi_resolver.Release]:
    index = job.table.index and addresses.located(job.ctx, job.table.index, job.base)
    flags = (*flags, "--only-binary=:all:", *_machine(job, pin))
    try:
        return pypi_resolver.releases(job.ctx, requirements, flags, job.scratch, index)
    except CommandError as error:
        if job.ctx.offline:
            raise OfflineError(*requirements) from None
        raise ToolchainError(error.message, details=error.details, hint=error.hint) from None
