"""The cells of backend x Python x framework that a run covers."""

from __future__ import annotations

import fnmatch
import itertools
import re
from collections.abc import Iterator
from typing import TypeVar

from msgspec import Struct

from polywheel._backends.choice import switched_on
from polywheel._backends.definitions import check_name
from polywheel._base.context import Context
from polywheel._base.errors import ConfigError, MissingInterpreterError
from polywheel._config.backend_tables import BackendTable
from polywheel._config.model import MatrixCell, Project
from polywheel._envs.interpreters import find_interpreter
from polywheel._envs.model import EnvironmentSpec, Interpreter
from polywheel._envs.packages import anchored
from polywheel._frameworks.installed import INSTALLED, interpreter_with_framework
from polywheel._frameworks.probe import label
from polywheel._plan.model import Cell, Options

T = TypeVar("T")

NO_BACKEND = "none"


class _Choice(Struct, frozen=True):
    backend: str
    python: str | None
    framework: str | None
    origins: dict[str, str]


def backend_names(project: Project, options: Options) -> tuple[str, ...]:
    """Return the backends that were asked for, or all that the project declares."""
    for name in options.backends:
        if name != NO_BACKEND:
            check_name(project, name)
    return options.backends or tuple(project.settings.backends)


def _backends(ctx: Context, project: Project, options: Options) -> tuple[str, ...]:
    by_flag = options.backends or options.only
    return backend_names(project, options) if by_flag else switched_on(ctx, project)


def cells(ctx: Context, project: Project, options: Options) -> tuple[Cell, ...]:
    choices = [
        choice
        for backend in _backends(ctx, project, options)
        for choice in _choices(ctx, project, options, backend)
    ]
    pythons = _interpreters(ctx, project, options, [choice.python for choice in choices])
    oldest = _oldest(ctx, project, options, list(pythons.values()))
    found: dict[str, Cell] = {}
    for choice in choices:
        python = pythons.get(choice.python)
        if python is None or _excluded(project, options, choice, _minor(python)):
            continue
        cell = _cell(ctx, project, choice, python, oldest)
        earlier = found.setdefault(cell.id, cell)
        if earlier.environment_spec != cell.environment_spec:
            raise ConfigError(
                f"two targets would both be called {cell.id}",
                details=[f"{c.python.executable}  {c.framework or ''}" for c in (earlier, cell)],
                hint="keep one Python and one framework for each minor version",
            )
    return _selected(found, options)


def declared_targets(ctx: Context, project: Project, options: Options) -> list[dict[str, str]]:
    """List the targets for other machines to build. A Python named by version need not be here."""
    found = {}
    for backend in _backends(ctx, project, options):
        for choice in _choices(ctx, project, options, backend):
            minor = re.fullmatch(r"(3\.\d+)(\.\d+)?(t?)", choice.python or "")
            python = _find(ctx, project, options, None if minor else choice.python)
            version = minor[1] + minor[3] if minor else _minor(python)
            if not _excluded(project, options, choice, version):
                name = _id(ctx, choice, "py" + version.replace(".", ""), python)
                axes = {"backend": backend, "python": version, "framework": choice.framework or ""}
                found[name] = {"id": name, **axes}
    return list(_selected(found, options))


def _id(ctx: Context, choice: _Choice, python_label: str, python: Interpreter) -> str:
    framework = [label(ctx, choice.framework, python)] if choice.framework else []
    return "-".join([choice.backend, python_label, *framework])


def _choices(ctx: Context, project: Project, options: Options, backend: str) -> Iterator[_Choice]:
    settings = project.settings
    if backend == NO_BACKEND:
        python = options.pythons[0] if options.pythons else None
        yield _Choice(backend, python, None, {})
        return
    own = settings.backends[backend].framework
    frameworks = options.frameworks or (settings.framework if own is None else own)
    pythons = options.pythons or (() if options.pip else settings.python)
    if options.pip and len(frameworks) > 1:
        frameworks = (INSTALLED,)
    key = "framework" if own is None else f"backends.{backend}.framework"
    origins = {
        "python": "--python" if options.pythons else "python" if pythons else "",
        "framework": "--framework" if options.frameworks else key if frameworks else "",
    }
    origins = {
        axis: text if text.startswith("--") else f"tool.polywheel.{text}" if text else "the default"
        for axis, text in origins.items()
    }
    for python, framework in itertools.product(pythons or [None], frameworks or [None]):
        if framework == INSTALLED and not python and not options.pip:
            python = str(interpreter_with_framework(ctx).executable)
        yield _Choice(backend, python, framework, origins)
    if options.pip or options.pythons or options.frameworks:
        return
    for extra in settings.matrix.include:
        if (extra.backend or backend).lower() == backend:
            for python, framework in itertools.product(
                [extra.python] if extra.python else pythons or [None],
                [extra.framework] if extra.framework else frameworks or [None],
            ):
                included = dict.fromkeys(origins, "tool.polywheel.matrix.include")
                yield _Choice(backend, python, framework, included)


def _find(ctx: Context, project: Project, options: Options, request: str | None) -> Interpreter:
    if request and "/" in request and request not in options.pythons:
        request = str(ctx.expand(request, project.root))
    return find_interpreter(ctx, request)


def _interpreters(
    ctx: Context, project: Project, options: Options, requests: list[str | None]
) -> dict[str | None, Interpreter]:
    found, missing = {}, {}
    for request in dict.fromkeys(requests):
        try:
            found[request] = _find(ctx, project, options, request)
        except MissingInterpreterError as error:
            missing[request] = error
    for request, problem in missing.items():
        if options.only and found and not _may_select(options.only, request):
            continue
        if options.pythons or ctx.in_ci or not found:
            raise problem
        ctx.report.warn(f"skipping the targets for Python {request}: {problem.message}")
    return found


def _may_select(patterns: tuple[str, ...], python: str | None) -> bool:
    name = "py" + "".join((python or "").split(".")[:2])
    return any(
        name in pattern or "-py3" not in pattern or "py3*" in pattern for pattern in patterns
    )


def _oldest(
    ctx: Context, project: Project, options: Options, selected: list[Interpreter]
) -> Interpreter:
    """Count every configured Python, so that `--python` does not change an abi3 wheel."""
    candidates = list(selected)
    for request in project.settings.python if options.pythons and not options.pip else ():
        try:
            candidates.append(_find(ctx, project, options, request))
        except MissingInterpreterError as error:
            ctx.report.detail(f"abi3 modules cannot be built for Python {request}: {error.message}")
    return min(candidates, key=lambda python: (python.abi_tag.endswith("t"), python.version[:2]))


def _minor(python: Interpreter) -> str:
    return "{}.{}".format(*python.version) + "t" * python.abi_tag.endswith("t")


def _excluded(project: Project, options: Options, choice: _Choice, version: str) -> bool:
    def drops(rule: MatrixCell) -> bool:
        spellings = (None, choice.python, version)
        return (
            (rule.backend or choice.backend).lower() == choice.backend
            and rule.python in spellings
            and (rule.framework or choice.framework or "").replace(" ", "")
            == (choice.framework or "").replace(" ", "")
        )

    included = "tool.polywheel.matrix.include" in choice.origins.values()
    return not options.pip and not included and any(map(drops, project.settings.matrix.exclude))


def _cell(
    ctx: Context, project: Project, choice: _Choice, python: Interpreter, oldest: Interpreter
) -> Cell:
    table = project.settings.backends.get(choice.backend, BackendTable())
    layered = choice.framework == INSTALLED
    framework = (choice.framework,) if choice.framework and not layered else ()
    tools = (*project.settings.build_requires, *table.build_requires)
    requirements = (*framework, *(anchored(tool, project.root) for tool in tools))
    index = table.index
    if index and "://" not in index:
        index = ctx.expand(index, project.root).as_uri()
    # The limited API does not reach a free-threaded Python.
    alone = python.abi_tag.endswith("t") or python.version[:2] == oldest.version[:2]
    return Cell(
        id=_id(ctx, choice, python.label, python),
        backend=choice.backend,
        python=python,
        framework=choice.framework,
        environment_spec=EnvironmentSpec(python, requirements, index, layered),
        oldest_python=python if alone else oldest,
        origins=choice.origins,
    )


def _selected(found: dict[str, T], options: Options) -> tuple[T, ...]:
    if not found:
        raise ConfigError(
            "tool.polywheel.matrix.exclude leaves no target to build",
            hint="choose another backend or Python, or shorten that list",
        )
    for pattern in options.only:
        if not fnmatch.filter(found, pattern):
            raise ConfigError(
                f"--only {pattern} matches no target", hint=f"the targets are {', '.join(found)}"
            )
    chosen = [
        cell
        for name, cell in found.items()
        if not options.only or any(fnmatch.fnmatch(name, pattern) for pattern in options.only)
    ]
    if options.shard:
        # Neighbours share the most work, so each shard takes a run of them.
        index, count = options.shard
        chosen = [c for i, c in enumerate(chosen) if i * count // len(chosen) == index - 1]
    return tuple(chosen)
