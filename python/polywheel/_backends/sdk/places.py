"""Lists the places where a part of an SDK may be installed.

Each `from_*` function covers one origin, such as a variable or pkg-config. The callers decide which
origins apply, and in what order. Checking that a place really holds the part is left to `search`.
"""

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


def at_prefix(part: PartTable, root: Path, origin: str, *, explicit: bool = False) -> Place:
    """Return the place at an install prefix, with the subfolders that the part's table names."""
    return Place(
        origin=origin,
        root=root,
        include_dirs=_subfolders(root, part.include_dirs),
        library_dirs=_subfolders(root, part.library_dirs),
        explicit=explicit,
    )


def from_variables(ctx: Context, part: PartTable) -> Iterator[Place]:
    """Yield a place for each of the part's variables that is set, such as CUDA_HOME."""
    for variable in part.variable:
        root = ctx.path(variable)
        if root:
            yield at_prefix(part, root, variable, explicit=True)


def from_default_roots(ctx: Context, part: PartTable, base: Path) -> Iterator[Place]:
    """Yield a place for each of `part.roots`, such as /usr/local/cuda or /usr/local/cuda-*.

    A relative root is resolved against `base`.
    """
    for pattern in part.roots:
        path = ctx.expand(pattern, base)
        roots = [path]
        if "*" in pattern:
            roots = _matches_newest_first(path)
        for root in roots:
            yield at_prefix(part, root, "a usual folder")


def from_python_package(part: PartTable, site_dirs: Iterable[Path]) -> Iterator[Place]:
    """Yield the folder of the Python package that `part.fallback` names, if it is installed."""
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
                holds_other_software=True,
            )
            # Python would import this copy, so copies in later `site_dirs` are ignored.
            return


def from_prefix_variables(ctx: Context, part: PartTable) -> Iterator[Place]:
    """Yield a place for each install prefix in CMAKE_PREFIX_PATH and CONDA_PREFIX."""
    for variable in ("CMAKE_PREFIX_PATH", "CONDA_PREFIX"):
        for root in ctx.paths(variable):
            yield replace(at_prefix(part, root, variable), holds_other_software=True)


def from_system(ctx: Context, platform: Platform) -> Place:
    """Return the compiler's and the linker's default search folders, as one place."""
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
        holds_other_software=True,
    )


def from_pkg_config(ctx: Context, platform: Platform, packages: Sequence[str]) -> Iterator[Place]:
    """Yield a place for each of `packages` that has a `.pc` file."""
    program = ctx.which("pkg-config") or ctx.which("pkgconf")
    if program is None:
        return
    search_path = _pkg_config_search_path(ctx, program)
    for package in packages:
        # pkg-config could find this file itself, but its path is needed to cache the output.
        pc_file = _first_file(search_path, f"{package}.pc")
        if pc_file is None:
            continue
        arguments = ["--cflags-only-I", "--libs-only-L", package]
        flags = shlex.split(_run_pkg_config(ctx, program, arguments, watched=pc_file))
        # pkg-config omits the system's folders from its output, so they are added back.
        yield Place(
            origin=f"pkg-config's {pc_file}",
            include_dirs=_folders_in_flags(flags, "-I") + system_include_dirs(platform),
            library_dirs=_folders_in_flags(flags, "-L") + from_system(ctx, platform).library_dirs,
            version=_run_pkg_config(ctx, program, ["--modversion", package], watched=pc_file),
        )


def _pkg_config_search_path(ctx: Context, program: Path) -> list[Path]:
    """Return the folders in which pkg-config looks for `.pc` files."""
    defaults = ctx.paths("PKG_CONFIG_LIBDIR")
    if not defaults:
        # pkg-config reports its built-in search path as a variable of a package named after it.
        arguments = ["--variable=pc_path", "pkg-config"]
        built_in = _run_pkg_config(ctx, program, arguments, watched=program)
        defaults = [Path(folder) for folder in built_in.split(":")]
    return ctx.paths("PKG_CONFIG_PATH") + defaults


def _run_pkg_config(ctx: Context, program: Path, arguments: list[str], *, watched: Path) -> str:
    """Return pkg-config's output, cached until `watched` or a PKG_CONFIG_* variable changes."""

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
    """Return the paths that match, the highest version first: `cuda-12.10`, then `cuda-12.9`."""
    # Only `*` is a wildcard. Any `?` or `[` is escaped.
    escaped = "*".join(glob.escape(piece) for piece in str(pattern).split("*"))
    matches = [Path(match) for match in glob.glob(escaped)]
    return sorted(matches, key=_numbers_in, reverse=True)


def _numbers_in(path: Path) -> list[int]:
    """Return every number in a path, since vendors put the version anywhere and in any form."""
    return [int(digits) for digits in re.findall("[0-9]+", str(path))]
