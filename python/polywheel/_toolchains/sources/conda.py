"""conda packages. py-rattler solves and installs them, and polywheel downloads them."""

from __future__ import annotations

import json
import os
import sys
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from polywheel._base import process
from polywheel._base.errors import ToolchainError
from polywheel._toolchains import addresses, platforms
from polywheel._toolchains.failures import OfflineError
from polywheel._toolchains.model import Pin, PinnedFile
from polywheel._toolchains.sources import Job, packages

_SUBDIRS = {"linux-x86_64": "linux-64"}


def resolve(job: Job, request: Pin) -> Pin:
    channel = _channel(job)
    if job.ctx.offline and addresses.is_remote(channel):
        raise OfflineError(" ".join(job.table.conda))
    glibc = platforms.glibc() if job.platform == platforms.host() else None
    # py-rattler writes the channel's whole URL into its cache, and CI services keep the store.
    secret = addresses.public(channel) != channel
    solved = _rattler(
        job,
        "solve",
        channel=channel if addresses.is_remote(channel) else Path(channel).as_uri(),
        specs=job.table.conda,
        glibc=glibc or platforms.FOREIGN_GLIBC,
        cache=str((job.scratch if secret else job.ctx.store) / "repodata"),
    )
    name = addresses.public(job.table.channel or "conda-forge")
    found = []
    for file, digest in sorted(solved, key=lambda pair: Path(pair[0]).name):
        if not digest:
            raise ToolchainError(
                f"the channel {name} gives no SHA-256 for {file}", hint="index the channel again"
            )
        found.append(PinnedFile(channel=name, file=file, sha256=digest))
    return replace(request, files=tuple(found))


def gather(job: Job, pin: Pin) -> Pin:
    channel = _channel(job)
    packages.download_all(job.ctx, pin.files, lambda found: addresses.inside(channel, found.file))
    return pin


def install(job: Job, pin: Pin, tree: Path, final: Path) -> tuple[Pin, Path]:
    paths = packages.under_their_names(job.ctx, gather(job, pin).files, job.scratch / "packages")
    _rattler(
        job,
        "install",
        packages=[str(path) for path in paths],
        tree=str(tree),
        final=str(final),
        cache=str(job.scratch / "unpacked"),
    )
    return pin, tree


def _channel(job: Job) -> str:
    channel = job.table.channel or "conda-forge"
    if "://" in channel or channel.startswith(("/", ".", "~")):
        return addresses.located(job.ctx, channel, job.base)
    alias = job.ctx.value("CONDA_CHANNEL_ALIAS")
    if alias:
        return addresses.inside(addresses.located(job.ctx, alias), channel)
    from rattler import Channel

    return Channel(channel).base_url


def _rattler(job: Job, action: str, **arguments: Any) -> Any:
    """Run py-rattler in a child, as it reads the process's own variables and ignores Ctrl-C."""
    order = job.scratch / "order.json"
    order.touch(0o600)  # The channel's URL may hold a password.
    subdir = _SUBDIRS.get(job.platform, job.platform)
    order.write_text(json.dumps({"subdir": subdir, **arguments}))
    done = process.capture(
        job.ctx,
        [sys.executable, "-m", f"{__package__}.conda_child", action, order],
        cwd=job.scratch,
        env={**job.ctx.env, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
        check=False,
    )
    if done.code:
        raise ToolchainError(
            f"conda could not {action} {' '.join(job.table.conda)} for {job.platform}",
            details=done.errors.strip().splitlines() or [process.describe_exit(done.code)],
            hint="check the packages' names and versions, the channel and the free disk space",
        )
    return json.loads(done.output)
