"""What conda packages and wheels share: many files, each with a digest."""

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
    """Bring packages into the store's downloads, several at a time."""

    def download_package(package: PinnedFile) -> None:
        file = RemoteFile(
            name=Path(package.file).name,
            addresses=[address_of(package)],
            sha256=package.sha256,
            mismatch_hint="the registry serves other bytes than the lock names",
        )
        download_file(ctx, file)

    # Unlike an executor's, this pool's threads do not hold up the exit after Ctrl-C.
    with ThreadPool(_PARALLEL_DOWNLOADS) as pool:
        pool.map(download_package, packages, chunksize=1)


def with_real_names(ctx: Context, packages: Sequence[PinnedFile], folder: Path) -> list[Path]:
    """Hard-link downloads into a folder, because installers read a package's file name."""
    folder.mkdir()
    paths = []
    for package in packages:
        path = folder / Path(package.file).name
        path.hardlink_to(stored.download_path(ctx, package.sha256))
        paths.append(path)
    return paths
