"""The places where a part may lie."""

from __future__ import annotations

import glob
import os
import shlex
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from polywheel._base import process, state
from polywheel._base.context import Context
from polywheel._config.backend_tables import PartTable
from polywheel._sdk.model import Place

MACHINE = os.uname().machine if hasattr(os, "uname") else ""
_MULTIARCH = f"{MACHINE}-linux-gnu"
MULTIARCH_LIB = f"lib/{_MULTIARCH}"
SYSTEM_INCLUDE_DIRS = tuple(
    map(Path, ("/usr/local/include", f"/usr/include/{_MULTIARCH}", "/usr/include"))
)
SYSTEM_LIBRARY_DIRS = tuple(map(Path, (f"/usr/{MULTIARCH_LIB}", "/usr/lib64", "/usr/lib")))


def under(part: PartTable, root: Path, origin: str, *, explicit: bool = False) -> Place:
    """Return a root, laid out as the part says."""
    return Place(
        origin,
        root,
        tuple(root / name for name in part.include_dirs),
        tuple(root / name for name in part.library_dirs),
        explicit,
    )


def from_variables(ctx: Context, part: PartTable) -> Iterator[Place]:
    for name in part.variable:
        if root := ctx.path(name):
            yield under(part, root, name, explicit=True)


def usual(ctx: Context, part: PartTable, base: Path) -> Iterator[Place]:
    """Yield the part's own folders. A pattern yields its matches, the highest version first."""
    for text in part.roots:
        root = ctx.expand(text, base)
        pattern = "*".join(map(glob.escape, str(root).split("*")))
        matches = map(Path, glob.glob(pattern)) if "*" in text else [root]
        for match in sorted(matches, key=_version_order, reverse=True):
            yield under(part, match, "a usual folder")


def in_packages(part: PartTable, site_dirs: Iterable[Path]) -> Iterator[Place]:
    if fallback := part.fallback:
        for site in site_dirs:
            root = site.joinpath(*fallback.package.split("."))
            if root.is_dir():
                yield Place(
                    f"the {fallback.package} package",
                    root,
                    tuple(root / name for name in fallback.include_dirs),
                    tuple(root / name for name in fallback.library_dirs),
                    shared=True,
                )
                return


def prefixes(ctx: Context, part: PartTable) -> Iterator[Place]:
    """Yield the install prefixes that the caller's shell names."""
    for name in ("CMAKE_PREFIX_PATH", "CONDA_PREFIX"):
        for root in ctx.paths(name):
            yield replace(under(part, root, name), shared=True)


def system(ctx: Context) -> Place:
    """Return what the compiler and the linker search with no flag."""
    includes = [path for name in ("CPATH", "CPLUS_INCLUDE_PATH") for path in ctx.paths(name)]
    libraries = [*ctx.paths("LIBRARY_PATH"), Path("/usr/local/lib64"), Path("/usr/local/lib")]
    return Place(
        "the system",
        None,
        (*includes, *SYSTEM_INCLUDE_DIRS),
        (*libraries, *SYSTEM_LIBRARY_DIRS),
        shared=True,
    )


def pkg_config(ctx: Context, names: Sequence[str]) -> Iterator[Place]:
    """Yield what pkg-config knows. It runs only when a `.pc` file changes."""
    program = ctx.which("pkg-config") or ctx.which("pkgconf")
    if program is None:
        return
    settings = {name: text for name, text in ctx.env.items() if name.startswith("PKG_CONFIG_")}

    def ask(watched: Path, *args: str) -> str:
        def probe() -> str:
            done = process.capture(ctx, [program, *args], check=False, timeout=30)
            if done.code:
                ctx.report.warn(f"pkg-config cannot read {watched}: {done.errors.strip()}")
            return done.output.strip()

        return state.cached_probe(ctx, str, (args, settings), [program, watched], probe)

    folders = ctx.paths("PKG_CONFIG_PATH") + (
        ctx.paths("PKG_CONFIG_LIBDIR")
        or [Path(name) for name in ask(program, "--variable=pc_path", "pkg-config").split(":")]
    )
    defaults = system(ctx)
    for name in names:
        file = next((path for at in folders if os.path.isfile(path := at / f"{name}.pc")), None)
        if file:
            words = shlex.split(ask(file, "--cflags-only-I", "--libs-only-L", name))
            includes = tuple(Path(word[2:]) for word in words if word.startswith("-I"))
            libraries = tuple(Path(word[2:]) for word in words if word.startswith("-L"))
            yield Place(
                f"pkg-config's {file}",
                None,
                (*includes, *SYSTEM_INCLUDE_DIRS),
                libraries + defaults.library_dirs,
                version=ask(file, "--modversion", name),
            )


def _version_order(path: Path) -> list[int]:
    digits = "".join(char if char.isascii() and char.isdigit() else " " for char in str(path))
    return [int(number) for number in digits.split()]
