"""An archive or a single file."""

from __future__ import annotations

from functools import partial
from pathlib import Path

from msgspec.structs import replace

from polywheel._toolchains import addresses
from polywheel._toolchains.download import Consumer, download
from polywheel._toolchains.model import Pin, PinnedFile
from polywheel._toolchains.sources import Job
from polywheel._toolchains.unpack import top_folder, unpack


def resolve(job: Job, request: Pin) -> Pin:
    return request


def gather(job: Job, pin: Pin, consume: Consumer | None = None, anew: bool = False) -> Pin:
    name = addresses.file_name(job.table.url or "")
    hint = (
        "check the url and its sha256"
        if job.table.sha256 or not pin.files
        else f"if the file was changed on purpose, run `invoke lock --update {pin.name}`"
    )
    expected = pin.files[0].sha256 if pin.files else None
    digest = download(job.ctx, name, _places(job, name), expected, consume, hint, anew)
    return replace(pin, files=(PinnedFile(file=name, sha256=digest),))


def install(job: Job, pin: Pin, tree: Path, final: Path) -> tuple[Pin, Path]:
    name = addresses.file_name(job.table.url or "")
    pin = gather(job, pin, partial(unpack, name, tree, keep=not job.table.unpack))
    return pin, top_folder(tree)


def _places(job: Job, name: str) -> list[str]:
    ctx, origin = job.ctx, job.table.url or ""
    mirror = ctx.value("POLYWHEEL_MIRROR")
    if mirror and addresses.is_remote(origin):
        return [addresses.inside(addresses.located(ctx, mirror), name)]
    places = [addresses.located(ctx, origin, job.base)]
    for address in job.table.mirrors:
        place = addresses.located(ctx, address, job.base)
        places.append(addresses.inside(place, name) if address.endswith("/") else place)
    return list(dict.fromkeys(places))
