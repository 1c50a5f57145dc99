"""Works out a plugin script's inputs: files, variables, programs, the Python and the framework.

A script does not report what it reads. So these functions search its text, and treat anything
doubtful as an input.
"""

from __future__ import annotations

import os
import re
from pathlib import Path

from msgspec import Struct

from polywheel._base import globs
from polywheel._base.context import Context
from polywheel._base.errors import ConfigError
from polywheel._config.model import PluginTable, Project

HANDWRITTEN_FILE = re.compile(r"\.(c|cc|cpp|cxx|cu|cuh|hip|xpu|h|hh|hpp|inc|inl|s|S|py|sh)$")
"""Matches files that people usually write by hand, which are not assumed to be build outputs."""

_BUILD_FILE = re.compile(r"(CMakeLists\.txt|[Mm]akefile|meson\.build|\.(sh|bash|cmake|mk|py))$")
_HEADER = re.compile(r"\.(h|hh|hpp|hxx|cuh|inc|inl|def)$")
_COMMENT = re.compile(r"(^|\s)#.*")
_WORD = re.compile(r"[\w.+-]+")
# $NAME, ${NAME} and $(NAME) in sh and make, $ENV{NAME} in CMake, and environ or getenv in Python.
_VARIABLE = re.compile(r"""(?:\$(?:ENV\{|[{(])?|(?:environ|getenv)[.a-z]*[(\[]["'])([A-Z_]\w*)""")
# Text which shows that a plugin's result depends on the target's Python, or on its framework.
_USES_PYTHON = re.compile(
    r"sysconfig|python\S*-config|find_package\s*\(\s*python|pybind|nanobind|setup\.py"
    r"|polywheel_python|python\.h"
)
_USES_FRAMEWORK = re.compile(r"torch|paddle|polywheel_framework")
# Variables that differ from shell to shell, affect only the build's speed, or are polywheel's own.
_NOT_INPUTS = re.compile(
    r"PATH|PWD|OLDPWD|HOME|USER|SHELL|SHLVL|TERM|TMPDIR|_|CI|NO_COLOR|MAX_JOBS|MAKEFLAGS"
    r"|NVCC_THREADS|CMAKE_BUILD_PARALLEL_LEVEL|POLYWHEEL_\w+"
)
# Compilers, make and CMake read these variables without any build file naming them.
_ALWAYS_READ = (
    "CPPFLAGS",
    "CUDAFLAGS",
    "HIPFLAGS",
    "CPATH",
    "C_INCLUDE_PATH",
    "CPLUS_INCLUDE_PATH",
    "LIBRARY_PATH",
    "CMAKE_ARGS",
    "CMAKE_PREFIX_PATH",
    "CMAKE_TOOLCHAIN_FILE",
    "CMAKE_BUILD_TYPE",
    "PKG_CONFIG_PATH",
    "NVCC_PREPEND_FLAGS",
    "NVCC_APPEND_FLAGS",
    "SOURCE_DATE_EPOCH",
)


class PluginFiles(Struct, frozen=True):
    """A plugin's input files and CMake build trees, as paths relative to the project."""

    inputs: list[str]
    """The files whose change makes the script run again."""
    cmake_trees: list[str]
    """The CMake build trees in the script's folder."""


class ScriptDependencies(Struct, frozen=True):
    """The inputs other than files that a search of the script and its build files found."""

    variables: tuple[str, ...]
    """The names of the environment variables that the script may read."""
    words: frozenset[str]
    """Every word of the script, any of which may be a program."""
    axes: tuple[str, ...]
    """The axes of the matrix that the script's result depends on: `python`, `framework`."""


def script_path(ctx: Context, project: Project, plugin: PluginTable) -> Path:
    """Return the script's absolute path, having checked that it exists."""
    script = ctx.expand(plugin.script, project.root)
    if not script.is_file():
        raise ConfigError(
            f"tool.polywheel.plugin.script: {plugin.script} is not a file",
            hint=f"give a path relative to {project.root}",
        )
    return script


def generated_folders(ctx: Context, project: Project) -> set[str]:
    """Return the folders that builds write to. They are left out of every search for inputs."""
    folders = {project.work, project.dist, project.root / "build" / "setuptools"}
    plugin = project.settings.plugin
    if plugin and plugin.out_dir:
        folders.add(ctx.expand(plugin.out_dir, project.root))
    return set(map(str, folders))


def list_files(ctx: Context, project: Project, plugin: PluginTable) -> PluginFiles:
    """List the files in the script's folder, the headers in `include-dirs`, and `inputs`."""
    root = project.root
    script_folder = script_path(ctx, project, plugin).parent
    skip = _folders_to_skip(ctx, project, script_folder)
    names = list(globs.walk(script_folder, skip))
    if script_folder != root:
        relative_folder = os.path.relpath(script_folder, root)
        names = [f"{relative_folder}/{name}" for name in names]

    cmake_caches = [name for name in names if os.path.basename(name) == "CMakeCache.txt"]
    cmake_trees = [os.path.dirname(cache) for cache in cmake_caches]
    for tree in cmake_trees:
        # A build tree holds only results, unless it is the source folder of an in-source build.
        if not (root / tree / "CMakeLists.txt").exists():
            names = [name for name in names if not name.startswith(f"{tree}/")]

    listed_or_skipped = (str(script_folder), *skip)
    for include_dir in plugin.include_dirs:
        folder = ctx.expand(include_dir, root)
        if any(folder.is_relative_to(other) for other in listed_or_skipped):
            continue
        if folder.is_relative_to(root):
            files_in_folder = globs.expand(root, os.path.relpath(folder, root), skip)
            names += [name for name in files_in_folder if _HEADER.search(name)]
    for pattern in plugin.inputs:
        names += globs.expand(root, pattern, skip)
    return PluginFiles(inputs=list(dict.fromkeys(names)), cmake_trees=cmake_trees)


def _folders_to_skip(ctx: Context, project: Project, script_folder: Path) -> set[str]:
    """Return the folders whose files are never inputs, even inside the script's folder."""
    skip = generated_folders(ctx, project)
    # A toolchain is tracked by its identity, and may be gigabytes.
    for table in project.settings.toolchains.values():
        skip.update(str(ctx.expand(link, project.root)) for link in table.links)
    if script_folder == project.root:
        # The project's root may also hold virtual environments, and caches such as .mypy_cache.
        skip.update(str(config.parent) for config in script_folder.glob("*/pyvenv.cfg"))
        skip.update(map(str, script_folder.glob("[.]*_cache")))
        skip.add(str(script_folder / "build"))
    return skip


def find_script_dependencies(
    ctx: Context, project: Project, plugin: PluginTable
) -> ScriptDependencies:
    """Search the script and its build files for variables, programs and axes that they use."""
    script = _without_comments(script_path(ctx, project, plugin))
    texts = [script]
    for name in list_files(ctx, project, plugin).inputs:
        if _BUILD_FILE.search(name):
            texts.append(_without_comments(project.root / name))
    text = "\n".join(texts)

    named = {name for name in _VARIABLE.findall(text) if not _NOT_INPUTS.fullmatch(name)}
    axes: tuple[str, ...] | None = plugin.depends_on
    if axes is None:
        axes = _likely_axes(project, text.lower())
    return ScriptDependencies(
        variables=tuple(sorted({*_ALWAYS_READ, *named, *plugin.variables})),
        words=words_in(script),
        axes=axes,
    )


def words_in(script: str) -> frozenset[str]:
    """Return the words of a script that could be the name of a program or of a folder."""
    return frozenset(_WORD.findall(script))


def _likely_axes(project: Project, text: str) -> tuple[str, ...]:
    """Guess the plugin's `depends-on` from the lower-case text of its script and build files."""
    # If the config declares no extension and the script mentions Python, assume that the script
    # builds the Python modules itself.
    builds_modules = not project.settings.extensions and "python" in text
    if builds_modules or _USES_FRAMEWORK.search(text):
        return ("python", "framework")
    if _USES_PYTHON.search(text):
        return ("python",)
    return ()


def _without_comments(path: Path) -> str:
    return _COMMENT.sub("", path.read_text(errors="replace"))
