"""Helpers for the conda and PyPI sources, whose pins list many files with their digests."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from multiprocessing.pool import ThreadPool
from pathlib import Path

from polywheel._base.context import Context
from polywheel._toolchains import stored
from polywheel._toolchains.download.verified import RemoteFile, download_file
from polywheel._toolchains.model import PinnedFile

_PARALLEL_DOWNLOADS = 4


def download_all(
    ctx: Context, packages: Sequence[PinnedFile], address_of: Callable[[PinnedFile], str]
) -> None:
    """Download packages into the store, several at a time."""

    def download_package(package: PinnedFile) -> None:
        file = RemoteFile(
            name=Path(package.file).name,
            addresses=[address_of(package)],
            sha256=package.sha256,
            mismatch_hint="the registry serves other bytes than the lock names",
        )
        download_file(ctx, file)

    # Not `ThreadPoolExecutor`, whose threads would delay the exit after Ctrl-C.
    with ThreadPool(_PARALLEL_DOWNLOADS) as pool:
        pool.map(download_package, packages, chunksize=1)


def with_real_names(ctx: Context, packages: Sequence[PinnedFile], folder: Path) -> list[Path]:
    """Hard-link downloads into `folder` under their original file names, and return the paths.

    The store names a download by its SHA-256, but installers need to parse the package's file name.
    """
    folder.mkdir()
    paths = []
    for package in packages:
        path = folder / Path(package.file).name
        path.hardlink_to(stored.download_path(ctx, package.sha256))
        paths.append(path)
    return paths
