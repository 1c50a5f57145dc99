"""The files of an sdist."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from polywheel._base import globs, process
from polywheel._base.context import Context
from polywheel._config.model import Project
from polywheel._plan.build_files import generated_folders

_RESULTS = (
    *("**/*.py[co]", "**/*.egg-info", "**/*.cpython-*.so", "**/*.abi3.so", "**/.*_cache"),
    *("PKG-INFO", "**/.git"),
)
_NOT_INPUTS = ("exclude", "clean", "out-dir", "outputs")


def project_files(ctx: Context, project: Project) -> list[str]:
    """Return all that a build may read, since scripts and includes reach beyond the config.

    Hidden files at the top are left out unless git tracks them: that is where secrets lie.
    """
    skip = _folders_of_results(ctx, project) | {str(project.root / "build")}
    tracked = _from_git(ctx, project, "--cached", "--recurse-submodules")
    if "pyproject.toml" in tracked:
        others = _from_git(ctx, project, "--others", "--exclude-standard")
    else:
        tracked, others = [], os.listdir(project.root)
    names = [*tracked, *(name for name in others if not name.startswith("."))]
    present = [name for name in names if os.path.exists(project.root / name)]
    return _sources(ctx, project, present, skip)


def configured_files(ctx: Context, project: Project) -> list[str]:
    """Return the files that `[tool.polywheel]` names, which ship even if git ignores them."""
    patterns = []
    for text in _strings(project.pyproject["tool"]["polywheel"]):
        pattern = os.path.normpath(re.sub(r"\{(arch|backend)\}", "*", text))
        if pattern.startswith("../") and globs.expand(project.root, pattern):
            ctx.report.warn(f"{text} lies outside the project, so the sdist cannot hold it")
        elif not re.match(r"[/~]|\.\.?(/|$)", pattern):
            patterns += [pattern, f"{pattern}/**"] if "{" in text else [pattern]
    return _sources(ctx, project, patterns, _folders_of_results(ctx, project))


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _strings(item)
    elif isinstance(value, dict):
        for key, item in value.items():
            if key not in _NOT_INPUTS:
                yield from _strings(item)


def _sources(ctx: Context, project: Project, patterns: list[str], skip: set[str]) -> list[str]:
    unwanted = tuple(f"{os.path.realpath(folder)}/" for folder in (*skip, str(ctx.store)))

    def wanted(name: str) -> bool:
        return not f"{os.path.realpath(project.root / name)}/".startswith(unwanted)

    names = {
        name
        for pattern in filter(wanted, patterns)
        for name in globs.expand(project.root, pattern, skip)
    }
    return sorted(name for name in names if wanted(name) and not globs.matches(name, _RESULTS))


def _folders_of_results(ctx: Context, project: Project) -> set[str]:
    """Add virtual environments and CMake build trees to the folders that polywheel fills."""
    found = generated_folders(ctx, project)
    for folder, children, names in os.walk(project.root):
        marked = "pyvenv.cfg" in names or "CMakeCache.txt" in names or "conda-meta" in children
        if marked and not {"CMakeLists.txt", "pyproject.toml"} & set(names):
            found.add(folder)
        if folder in found or os.path.basename(folder) == ".git":
            children.clear()
    return found


def _from_git(ctx: Context, project: Project, *options: str) -> list[str]:
    """Return nothing outside a checkout, where every file counts."""
    if not any((folder / ".git").exists() for folder in (project.root, *project.root.parents)):
        return []
    listed = process.capture(
        ctx,
        ["git", "ls-files", "-z", *options],
        cwd=project.root,
        hint="git says which files the sdist leaves out; mend the checkout or install git",
    )
    return listed.output.split("\0")[:-1]
