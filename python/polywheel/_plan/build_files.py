"""What a plugin reads: its files, and the variables, programs and axes that they name."""

from __future__ import annotations

import os
import re
from pathlib import Path

from msgspec import Struct

from polywheel._base import globs
from polywheel._base.context import Context
from polywheel._base.errors import ConfigError
from polywheel._config.model import PluginTable, Project

_BUILD_FILE = re.compile(r"(CMakeLists\.txt|[Mm]akefile|meson\.build|\.(sh|bash|cmake|mk|py))$")
SOURCE = re.compile(r"\.(c|cc|cpp|cxx|cu|cuh|hip|xpu|h|hh|hpp|inc|inl|s|S|py|sh)$")
_HEADER = re.compile(r"\.(h|hh|hpp|hxx|cuh|inc|inl|def)$")
_COMMENT = re.compile(r"(^|\s)#.*")
_VARIABLE = re.compile(r"""(?:\$(?:ENV\{|[{(])?|(?:environ|getenv)[.a-z]*[(\[]["'])([A-Z_]\w*)""")
_SIGNS = {
    "python": r"sysconfig|python\S*-config|find_package\s*\(\s*python|pybind|nanobind|setup\.py"
    r"|polywheel_python|python\.h",
    "framework": r"torch|paddle|polywheel_framework",
}
# These differ from shell to shell, or say how fast to build and not what.
_NOT_INPUTS = re.compile(
    r"PATH|PWD|OLDPWD|HOME|USER|SHELL|SHLVL|TERM|TMPDIR|_|CI|NO_COLOR|MAX_JOBS|MAKEFLAGS"
    r"|NVCC_THREADS|CMAKE_BUILD_PARALLEL_LEVEL|POLYWHEEL_\w+"
)
_ALWAYS_READ = (
    *("CPPFLAGS", "CUDAFLAGS", "HIPFLAGS", "CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"),
    *("LIBRARY_PATH", "CMAKE_ARGS", "CMAKE_PREFIX_PATH", "CMAKE_TOOLCHAIN_FILE"),
    *("CMAKE_BUILD_TYPE", "PKG_CONFIG_PATH", "NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"),
    "SOURCE_DATE_EPOCH",
)


class Reads(Struct, frozen=True):
    variables: tuple[str, ...]
    words: frozenset[str]
    """Every word of the script, any of which may be a program."""
    axes: tuple[str, ...]


def script_path(ctx: Context, project: Project, plugin: PluginTable) -> Path:
    script = ctx.expand(plugin.script, project.root)
    if not script.is_file():
        raise ConfigError(
            f"tool.polywheel.plugin.script: {plugin.script} is not a file",
            hint=f"give a path relative to {project.root}",
        )
    return script


def generated_folders(ctx: Context, project: Project) -> set[str]:
    """Return the folders that hold results, and so never inputs."""
    folders = {project.work, project.dist, project.root / "build" / "setuptools"}
    if (plugin := project.settings.plugin) and plugin.out_dir:
        folders.add(ctx.expand(plugin.out_dir, project.root))
    return set(map(str, folders))


def listing(ctx: Context, project: Project, plugin: PluginTable) -> tuple[list[str], list[str]]:
    """Return the plugin's inputs and the CMake build trees in its folder, relative to the root."""
    skip = generated_folders(ctx, project)
    folder = script_path(ctx, project, plugin).parent
    # A toolchain is tracked by its identity, and may be gigabytes.
    tables = project.settings.toolchains.values()
    skip |= {str(ctx.expand(place, project.root)) for table in tables for place in table.links}
    if folder == project.root:
        skip |= {str(config.parent) for config in folder.glob("*/pyvenv.cfg")}
        skip |= {str(path) for path in folder.glob("[.]*_cache")} | {str(folder / "build")}
    prefix = os.path.relpath(folder, project.root) + "/"
    names = [prefix.removeprefix("./") + name for name in globs.walk(folder, skip)]
    caches = [name for name in names if os.path.basename(name) == "CMakeCache.txt"]
    trees = [os.path.dirname(cache) for cache in caches]
    apart = tuple(f"{t}/" for t in trees if not (project.root / t / "CMakeLists.txt").exists())
    names = [name for name in names if not name.startswith(apart)]
    for text in plugin.include_dirs:
        headers = ctx.expand(text, project.root)
        covered = any(headers.is_relative_to(other) for other in (str(folder), *skip))
        if headers.is_relative_to(project.root) and not covered:
            found = globs.expand(project.root, os.path.relpath(headers, project.root), skip)
            names += filter(_HEADER.search, found)
    for pattern in plugin.inputs:
        names += globs.expand(project.root, pattern, skip)
    return list(dict.fromkeys(names)), trees


def reads(ctx: Context, project: Project, plugin: PluginTable) -> Reads:
    def code(path: Path) -> str:
        return _COMMENT.sub("", path.read_text(errors="replace"))

    script = code(script_path(ctx, project, plugin))
    names = filter(_BUILD_FILE.search, listing(ctx, project, plugin)[0])
    text = "\n".join([script, *(code(project.root / name) for name in names)])
    named = {name for name in _VARIABLE.findall(text) if not _NOT_INPUTS.fullmatch(name)}
    axes: tuple[str, ...] | None = plugin.depends_on
    if axes is None:
        lowered = text.lower()
        builds_modules = not project.settings.extensions and "python" in lowered
        found = {axis for axis, signs in _SIGNS.items() if re.search(signs, lowered)}
        axes = tuple(_SIGNS) if builds_modules or "framework" in found else tuple(found)
    return Reads(
        tuple(sorted({*_ALWAYS_READ, *named, *plugin.variables})),
        frozenset(re.findall(r"[\w.+-]+", script)),
        axes,
    )
