"""Builds pytest's command line and variables."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path

from polywheel._base import globs
from polywheel._base.context import Context
from polywheel._base.errors import ConfigError
from polywheel._compile import machine
from polywheel._config.model import Project
from polywheel._envs.model import Environment
from polywheel._envs.pinning import INSIDE
from polywheel._plan.model import Target
from polywheel._steps import run_variables

# Each worker imports the framework, so past this more workers cost more than they save.
_MOST_WORKERS = 8
_HARMLESS = (
    "PYTHONBREAKPOINT",
    "PYTHONFAULTHANDLER",
    "PYTHONHASHSEED",
    "PYTHONIOENCODING",
    "PYTHONUTF8",
)
_TAKES_A_VALUE = (
    "-c -k -m -o -p -W --basetemp --confcutdir --config-file --cov --cov-config --deselect "
    "--ignore --ignore-glob --junit-xml --junitxml --log-file --pythonwarnings --rootdir"
)
_PYTEST_CONFIGS = ("pytest.toml", "pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg")
_INTERACTIVE = re.compile(r"--pdb|--trace|--capture=no|-[lqvx]*s[lqvx]*")


def variables(ctx: Context, target: Target, environment: Environment) -> dict[str, str]:
    """Return the caller's variables, less those that change what Python and pytest would do."""
    given = {
        name: text
        for name, text in ctx.env.items()
        if name in _HARMLESS or not name.startswith(("PYTHON", "PYTEST_"))
    }
    if ctx.value("PYTEST_ADDOPTS"):
        ctx.report.note("the tests ignore PYTEST_ADDOPTS; give pytest's options after `--`")
    if target.cell.environment_spec.layered:
        # A vendor's set-up script puts parts of its framework there. The wheels still come first.
        root = target.project.root
        kept = [str(path) for path in ctx.paths("PYTHONPATH") if not path.is_relative_to(root)]
        given |= {"PYTHONPATH": os.pathsep.join(kept)} if kept else {}
    if any(_inside_a_package(target, path) for path in target.project.settings.test.paths):
        given["PY_IGNORE_IMPORTMISMATCH"] = "1"  # Such tests are imported from the wheel too.
    given["PYTHONUNBUFFERED"] = "1"
    return run_variables.variables(ctx, target, environment, given)


def selection(target: Target) -> list[str] | None:
    """Return pytest's arguments, or None when the project has no tests."""
    root, paths = target.project.root, target.project.settings.test.paths
    given = list(target.request.pytest_args)
    named = False
    for index, word in enumerate(given):
        if word.startswith("-") or (index and given[index - 1] in _TAKES_A_VALUE.split()):
            continue
        file, marks, test = word.partition("::")
        if file and os.path.exists(file) and Path.cwd() != root:
            given[index] = os.path.abspath(file) + marks + test
        path = root / given[index].partition("::")[0]
        if file.endswith(".py") or (file and (path.is_dir() or (marks and path.exists()))):
            named = True
    if named:
        return given
    if not paths:
        if _has_testpaths(target.project):
            return given
        return ["tests", *given] if (root / "tests").is_dir() else None
    return [*(found for path in paths for found in _configured(root, path)), *given]


def command(
    ctx: Context, target: Target, python: Path, arguments: Sequence[str], devices: int
) -> list[str]:
    settings = {"workers": _workers(ctx, target, devices), "counts": str(counts_file(target))}
    cache = f"cache_dir={target.work / 'pytest-cache'}"
    cached = [] if "no:cacheprovider" in arguments else ["-o", cache]
    return [
        str(python),
        str(INSIDE / "pytest_runner.py"),
        json.dumps(settings),
        *cached,
        *arguments,
    ]


def counts_file(target: Target) -> Path:
    return target.work / "test-counts.json"


def is_interactive(arguments: Sequence[str]) -> bool:
    return any(map(_INTERACTIVE.fullmatch, arguments))


def _configured(root: Path, path: str) -> list[str]:
    file, marks, test = path.partition("::")
    file = os.path.expanduser(file)
    found = [file + marks + test] if (root / file).exists() else globs.expand(root, file)
    if not found:
        raise ConfigError(
            f"tool.polywheel.test.paths has {path}, which does not exist",
            hint=f"paths are relative to {root}",
        )
    return found


def _has_testpaths(project: Project) -> bool:
    configs = (project.root / name for name in _PYTEST_CONFIGS)
    texts = (path.read_text(errors="replace") for path in configs if path.is_file())
    return any(re.search(r"^\s*testpaths\s*[=:]", text, re.MULTILINE) for text in texts)


def _inside_a_package(target: Target, path: str) -> bool:
    return globs.matches(os.path.normpath(path), target.project.settings.package)


def _workers(ctx: Context, target: Target, devices: int) -> list[str]:
    """Return xdist's description of each worker. With devices, each sees one of its own."""
    if not devices:
        return ["popen"] * (target.request.jobs or min(machine.measure().cpus, _MOST_WORKERS))
    names = target.backend.devices.visible if target.backend.devices else ()
    if not names:
        return ["popen"] * devices
    name = next(filter(ctx.value, names), names[0])
    allowed = ctx.value(name)
    ids = [item.strip() for item in allowed.split(",")] if allowed else map(str, range(devices))
    return [f"popen//env:{name}={device}" for device in ids][:devices]
