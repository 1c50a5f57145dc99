"""What conda packages and wheels share: many files, each with a digest."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from multiprocessing.pool import ThreadPool
from pathlib import Path

from polywheel._base.context import Context
from polywheel._toolchains import stored
from polywheel._toolchains.download import download
from polywheel._toolchains.model import PinnedFile

_AT_ONCE = 4


def download_all(
    ctx: Context, packages: Sequence[PinnedFile], locate: Callable[[PinnedFile], str]
) -> None:
    def fetch(package: PinnedFile) -> None:
        hint = "the registry serves other bytes than the lock names"
        download(ctx, Path(package.file).name, [locate(package)], package.sha256, hint=hint)

    # Unlike an executor's, this pool's threads do not hold up the exit after Ctrl-C.
    with ThreadPool(_AT_ONCE) as pool:
        pool.map(fetch, packages, chunksize=1)


def under_their_names(ctx: Context, packages: Sequence[PinnedFile], folder: Path) -> list[Path]:
    """Link downloads into a folder, because installers read a package's file name."""
    folder.mkdir()
    links = [folder / Path(package.file).name for package in packages]
    for link, package in zip(links, packages, strict=True):
        link.hardlink_to(stored.download_path(ctx, package.sha256))
    return links
