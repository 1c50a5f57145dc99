"""Puts one toolchain into the store. However many processes want it, one does the work."""

from __future__ import annotations

import contextlib
import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

from polywheel._base.context import Context
from polywheel._base.errors import ToolchainError
from polywheel._config.model import Project
from polywheel._toolchains import addresses, pins, platforms, stored
from polywheel._toolchains.model import Pin, Wanted
from polywheel._toolchains.sources import Job, source_of
from polywheel._toolchains.transfer import blocks


@contextlib.contextmanager
def job_for(ctx: Context, wanted: Wanted) -> Iterator[Job]:
    assert wanted.source is not None
    with (
        stored.writing(ctx, wanted.name),
        stored.workshop(ctx, "toolchains", pins.asked(wanted).question, wanted.name) as scratch,
    ):
        yield Job(ctx, wanted.source, wanted.platform, wanted.base, scratch)


def install(ctx: Context, project: Project | None, wanted: Wanted) -> Pin:
    """Return the pin of a toolchain that is now in the store."""
    with job_for(ctx, wanted) as job:
        # Whoever held the lock may have pinned and stored it meanwhile.
        pin = pins.answer(ctx, project, pins.asked(wanted))
        _advise(job, wanted.name)
        pin = pin if pin.downloads else source_of(pin.source).resolve(job, pin)
        pin = unpacked(job, wanted, pin)
        pins.remember(ctx, pins.of_store(ctx), [pin])
    return pin


def unpacked(job: Job, wanted: Wanted, pin: Pin) -> Pin:
    """Store a toolchain if it passes every check. That is how a URL gets its first digest."""
    ctx, first = job.ctx, not pin.downloads
    final = stored.folder_for(ctx, wanted, pin)
    if first or not stored.root_of(final):
        made = job.scratch / "entry"
        pin, root = source_of(pin.source).install(job, pin, made / "tree", final / "tree")
        _check_md5(job, wanted, root)
        programs = platforms.of_programs(root)
        platforms.check_programs(wanted, programs)
        _add_aliases(job, wanted, root)
        stored.publish(ctx, made, root, stored.folder_for(ctx, wanted, pin), pin, programs)
    mirrored = ctx.value("POLYWHEEL_MIRROR") and addresses.is_remote(pin.request[0])
    if first and mirrored and pins.is_unproven(ctx, pin):
        ctx.report.warn(
            f"POLYWHEEL_MIRROR goes by file name, and its {pin.files[0].file} is the file that "
            f"another URL gave. If {wanted.name} should be a new version, update the mirror and "
            f"run `invoke lock --update {pin.name}`"
        )
    return pin


def _advise(job: Job, name: str) -> None:
    if job.table.note:
        job.ctx.report.note(f"{name}: {job.table.note}")
    here, oldest = platforms.glibc(), job.table.glibc
    if here and oldest and job.platform == platforms.host() and platforms.older(here, oldest):
        job.ctx.report.warn(f"{name} needs glibc {oldest} to run, and this machine has {here}")


def _check_md5(job: Job, wanted: Wanted, root: Path) -> None:
    for name, prefix in job.table.md5.items():
        found = "the file is not there"
        if (root / name).is_file():
            digest = hashlib.md5(usedforsecurity=False)
            for block in blocks(root / name):
                digest.update(block)
            if digest.hexdigest().startswith(prefix.lower()):
                continue
            found = f"it is {digest.hexdigest()}"
        raise ToolchainError(
            f"{wanted.name} was refused: the MD5 of {name} should start with {prefix}, but {found}",
            hint=f"check the mirror, or give [tool.polywheel.toolchains.{wanted.name}] a source",
        )


def _add_aliases(job: Job, wanted: Wanted, root: Path) -> None:
    root /= job.table.subdir or ""
    for name, original in job.table.aliases.items():
        link = root / name
        if not (root / original).exists():
            raise ToolchainError(
                f"{wanted.name} has no {original} for the alias {name}",
                hint="correct the toolchain's aliases",
            )
        if not os.path.lexists(link):
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(os.path.relpath((root / original).resolve(), link.parent.resolve()))
