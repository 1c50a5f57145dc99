"""Lists the places where a part of an SDK may be installed, with one function for each origin."""

from __future__ import annotations

import glob
import os
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from polywheel._backends.sdk.model import Place
from polywheel._base import process, state
from polywheel._base.context import Context
from polywheel._base.platforms import Platform
from polywheel._config.backend_tables import PartTable


def system_include_dirs(platform: Platform) -> tuple[Path, ...]:
    """Return the folders in which a compiler for the platform finds headers with no flag."""
    return (
        Path("/usr/local/include"),
        Path("/usr/include", platform.multiarch),
        Path("/usr/include"),
    )


def system_library_dirs(platform: Platform) -> tuple[Path, ...]:
    """Return the folders that both the linker and the dynamic loader search with no flag."""
    return Path("/usr/lib", platform.multiarch), Path("/usr/lib64"), Path("/usr/lib")


def under(part: PartTable, root: Path, origin: str, *, explicit: bool = False) -> Place:
    """Return the place at an install prefix, with the subfolders that the part's table names."""
    return Place(
        origin=origin,
        root=root,
        include_dirs=_subfolders(root, part.include_dirs),
        library_dirs=_subfolders(root, part.library_dirs),
        explicit=explicit,
    )


def from_variables(ctx: Context, part: PartTable) -> Iterator[Place]:
    """Yield the place that each of the part's variables names, such as CUDA_HOME."""
    for variable in part.variable:
        root = ctx.path(variable)
        if root:
            yield under(part, root, variable, explicit=True)


def usual(ctx: Context, part: PartTable, base: Path) -> Iterator[Place]:
    """Yield the part's `roots`, where it is usually installed. Relative ones start at `base`."""
    for text in part.roots:
        roots = [ctx.expand(text, base)]
        if "*" in text:
            roots = _matches_newest_first(roots[0])
        for root in roots:
            yield under(part, root, "a usual folder")


def in_packages(part: PartTable, site_dirs: Iterable[Path]) -> Iterator[Place]:
    """Yield the Python package that also holds the part, if the table names one."""
    fallback = part.fallback
    if fallback is None:
        return
    for site_dir in site_dirs:
        root = site_dir.joinpath(*fallback.package.split("."))
        if root.is_dir():
            yield Place(
                origin=f"the {fallback.package} package",
                root=root,
                include_dirs=_subfolders(root, fallback.include_dirs),
                library_dirs=_subfolders(root, fallback.library_dirs),
                shared=True,
            )
            # Python would import this copy, so those in later folders do not count.
            return


def prefixes(ctx: Context, part: PartTable) -> Iterator[Place]:
    """Yield the install prefixes that the caller's shell names."""
    for variable in ("CMAKE_PREFIX_PATH", "CONDA_PREFIX"):
        for root in ctx.paths(variable):
            yield replace(under(part, root, variable), shared=True)


def system(ctx: Context, platform: Platform) -> Place:
    """Return the folders that the compiler and the linker search with no flag."""
    return Place(
        origin="the system",
        include_dirs=(
            *ctx.paths("CPATH"),
            *ctx.paths("CPLUS_INCLUDE_PATH"),
            *system_include_dirs(platform),
        ),
        library_dirs=(
            *ctx.paths("LIBRARY_PATH"),
            Path("/usr/local/lib64"),
            Path("/usr/local/lib"),
            *system_library_dirs(platform),
        ),
        shared=True,
    )


def pkg_config(ctx: Context, platform: Platform, packages: Sequence[str]) -> Iterator[Place]:
    """Yield the folders of each package that pkg-config knows."""
    program = ctx.which("pkg-config") or ctx.which("pkgconf")
    if program is None:
        return
    search_path = _pkg_config_search_path(ctx, program)
    for package in packages:
        # The file is found here, so that pkg-config runs again only when that file changes.
        pc_file = _first_file(search_path, f"{package}.pc")
        if pc_file is None:
            continue
        arguments = ["--cflags-only-I", "--libs-only-L", package]
        flags = shlex.split(_run_pkg_config(ctx, program, arguments, watched=pc_file))
        # pkg-config leaves the system's folders out of its answer.
        yield Place(
            origin=f"pkg-config's {pc_file}",
            include_dirs=_folders_in_flags(flags, "-I") + system_include_dirs(platform),
            library_dirs=_folders_in_flags(flags, "-L") + system(ctx, platform).library_dirs,
            version=_run_pkg_config(ctx, program, ["--modversion", package], watched=pc_file),
        )


def _pkg_config_search_path(ctx: Context, program: Path) -> list[Path]:
    """Return the folders in which pkg-config looks for `.pc` files."""
    defaults = ctx.paths("PKG_CONFIG_LIBDIR")
    if not defaults:
        arguments = ["--variable=pc_path", "pkg-config"]
        built_in = _run_pkg_config(ctx, program, arguments, watched=program)
        defaults = [Path(folder) for folder in built_in.split(":")]
    return ctx.paths("PKG_CONFIG_PATH") + defaults


def _run_pkg_config(ctx: Context, program: Path, arguments: list[str], *, watched: Path) -> str:
    """Return pkg-config's output, which is cached until the `watched` file changes."""

    def probe() -> str:
        result = process.capture(ctx, [program, *arguments], check=False, timeout=30)
        if result.code:
            ctx.report.warn(f"pkg-config cannot read {watched}: {result.errors.strip()}")
        return result.output.strip()

    settings = {name: text for name, text in ctx.env.items() if name.startswith("PKG_CONFIG_")}
    return state.cached_probe(ctx, str, (arguments, settings), [program, watched], probe)


def _first_file(folders: Iterable[Path], name: str) -> Path | None:
    """Return the file of this name in the first folder that has one."""
    for folder in folders:
        if os.path.isfile(folder / name):
            return folder / name
    return None


def _folders_in_flags(flags: Iterable[str], option: str) -> tuple[Path, ...]:
    """Return the folders that are given with one option, such as `-I`."""
    return tuple(Path(flag.removeprefix(option)) for flag in flags if flag.startswith(option))


def _subfolders(root: Path, names: Iterable[str]) -> tuple[Path, ...]:
    return tuple(root / name for name in names)


def _matches_newest_first(pattern: Path) -> list[Path]:
    """Expand a path in which only `*` is special, so that `cuda-12.10` precedes `cuda-12.9`."""
    literal_pieces = map(glob.escape, str(pattern).split("*"))
    matches = map(Path, glob.glob("*".join(literal_pieces)))
    return sorted(matches, key=_numbers_in, reverse=True)


def _numbers_in(path: Path) -> list[int]:
    """Return the numbers in a path. Vendors put the version anywhere in it, in any form."""
    return list(map(int, re.findall("[0-9]+", str(path))))
