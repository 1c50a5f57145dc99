"""Gathers what `doctor` reports, as plain data. Nothing is downloaded."""

from __future__ import annotations

import contextlib
import shlex
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from polywheel._backends import definitions, features
from polywheel._backends.kind import BackendQuery, Survey
from polywheel._backends.resolve import (
    backend_query,
    is_host_only,
    only_ships_files,
    resolve_backend,
)
from polywheel._base.context import Context
from polywheel._base.errors import ConfigError, PolywheelError, SdkError, near_match
from polywheel._compile.compilers import host_compilers
from polywheel._compile.model import Compilers
from polywheel._config.model import Project
from polywheel._envs import environments
from polywheel._envs.model import Environment
from polywheel._frameworks.model import Framework
from polywheel._plan import facts, matrix
from polywheel._plan.model import Cell, Options
from polywheel._sdk.model import Search
from polywheel._sdk.search import require
from polywheel._toolchains import exports, select
from polywheel._toolchains.fetch import present
from polywheel._toolchains.model import Toolchain, Wanted

View = dict[str, Any]


def examine(ctx: Context, project: Project | None, options: Options) -> View:
    """With no project, it looks at every backend that polywheel knows."""
    configured = project.settings.backends if project else {}
    known = list(dict.fromkeys([*configured, *definitions.built_in_names()]))
    for name in options.backends:
        if name not in known:
            raise ConfigError(
                f"there is no backend {name}{near_match(name, known)}",
                hint=f"choose from {', '.join(known)}",
            )
    compilers, compiler_view = _compilers(ctx, project)
    views = {}
    toolchains: dict[str, Toolchain] = {}
    for name in options.backends or configured or known:
        checkup = _Checkup(ctx, project if name in configured else None, name, compilers)
        views[name] = checkup.view(options)
        toolchains |= {tool.name: tool for tool in checkup.toolchains}
    names = project.settings.features if project else ()
    return {
        "project": project.name if project else None,
        "compiler": compiler_view,
        "backends": views,
        "features": {
            name: _feature(ctx, project, name, tuple(toolchains.values()))
            for name in names
            if project
        },
    }


def _compilers(ctx: Context, project: Project | None) -> tuple[Compilers | None, View]:
    configured = facts.configured_compiler(ctx, project) if project else None
    try:
        # A fetched clang is listed among the toolchains. It needs this compiler's library.
        found = host_compilers(ctx, None if configured == "clang" else configured, None)
    except PolywheelError as error:
        return None, {"status": "missing", **_problem(error)}
    cxx = found.cxx
    return found, {"status": "ready", "path": cxx.argv[0], "version": f"{cxx.family} {cxx.version}"}


class _Checkup:
    """One backend, looked at the way its first target would be planned."""

    def __init__(
        self, ctx: Context, project: Project | None, name: str, compilers: Compilers | None
    ) -> None:
        self._ctx, self._project, self._name, self._compilers = ctx, project, name, compilers
        self._cell: Cell | None = None
        self._environment: Environment | None = None
        self._framework: Framework | None = None
        self.toolchains: list[Toolchain] = []
        self._view: View = {
            "status": "ready",
            "framework": None,
            "parts": [],
            "toolchains": {},
            "choices": {},
            "notes": [],
            "to_fetch": [],
            "problem": None,
            "fix": None,
        }

    def view(self, options: Options) -> View:
        view = self._view
        # A problem with the framework must not hide what there is of the SDK.
        with self._reporting():
            self._look_at_framework(options)
        with self._reporting():
            self._look_at_sdk()
        if view["to_fetch"] and view["status"] != "missing":
            view["status"] = "to fetch" if view["status"] == "ready" else view["status"]
            view["fix"] = view["fix"] or f"polywheel fetch --backend {self._name}"
        return view

    @contextlib.contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except PolywheelError as error:
            view, problem = self._view, _problem(error)
            view["status"] = "missing"
            view["problem"] = "\n".join(filter(None, [view["problem"], problem["problem"]]))
            view["fix"] = view["fix"] or problem["fix"]

    def _look_at_framework(self, options: Options) -> None:
        ctx, project, view = self._ctx, self._project, self._view
        if project is None:
            return
        cell = self._cell = matrix.cells(ctx, project, replace(options, backends=(self._name,)))[0]
        needs = cell.environment_spec.requirements
        environment = environments.existing(ctx, cell.environment_spec)
        if environment is None and not needs:
            environment = environments.ensure(ctx, cell.environment_spec, ctx.report.detail)
        if environment is None:
            view["to_fetch"].append(", ".join(needs))
        elif found := facts.framework_of(ctx, cell, environment):
            view["framework"] = f"{found.name} {found.version} in {found.root}"
            self._framework = found
        self._environment = environment

    def _look_at_sdk(self) -> None:
        ctx, project, name, view = self._ctx, self._project, self._name, self._view
        framework, environment = self._framework, self._environment
        if project and self._cell:
            wanted = facts.wanted_toolchains(ctx, project, self._cell)
        else:
            wanted = select.needed(ctx, project, name)
        query = backend_query(ctx, project, name, framework, environment)
        query = self._with_toolchains(query, wanted)
        kind = definitions.kind_of(name)
        survey = Survey() if project and only_ships_files(project, name) else kind.survey(query)
        if survey.fetchable and not is_host_only(query, survey):
            extra = select.needed(ctx, project, name, [survey.fetchable])
            query = self._with_toolchains(query, extra)
            survey = kind.survey(query)
        view["parts"] = list(map(_part, survey.searches))
        if not survey.complete:
            if is_host_only(query, survey):
                if not view["problem"]:
                    view |= {"status": "host only", "fix": _fix(survey)}
            elif survey.fetchable or self._awaited(query, survey):
                return
            else:
                view["fix"] = view["fix"] or _fix(survey)
                require(name, survey.searches)
        if project and environment and self._compilers:
            given = (framework, self.toolchains, self._compilers, environment, ())
            backend = resolve_backend(query.ctx, project, name, *given)
            view |= {"choices": backend.origins, "notes": list(backend.notes)}

    def _with_toolchains(self, query: BackendQuery, wanted: tuple[Wanted, ...]) -> BackendQuery:
        for item in wanted:
            if item.name not in self._view["toolchains"]:
                tool = present(self._ctx, self._project, item, query.site_dirs)
                self._view["toolchains"][item.name] = tool and f"{tool.root} ({tool.origin})"
                if tool:
                    self.toolchains.append(tool)
                else:
                    self._view["to_fetch"].append(f"toolchain {item.name}")
        ctx = self._ctx.with_env(exports.variables(self._ctx, self.toolchains))
        return replace(query, ctx=ctx, toolchains=tuple(self.toolchains))

    def _awaited(self, query: BackendQuery, survey: Survey) -> bool:
        """Say whether all that is missing may yet come with the framework."""
        missing = [one for one in survey.searches if one.missing]
        pending = self._view["to_fetch"] and not query.site_dirs
        return bool(pending) and all(one.part.fallback and not one.refused for one in missing)


def _feature(ctx: Context, project: Project, name: str, toolchains: tuple[Toolchain, ...]) -> View:
    parts = [_part(features.look_for(ctx, project, name, toolchains))]
    try:
        feature = features.resolve_feature(ctx, project, name, toolchains)
    except (SdkError, ConfigError) as error:
        return {"status": "missing", "parts": parts, **_problem(error)}
    return {
        "status": "on" if feature.enabled else "off",
        "parts": parts,
        "reason": feature.reason,
        "fix": None if feature.enabled else feature.remedy,
    }


def _part(search: Search) -> View:
    found = search.found
    files = (*found.programs, *found.headers, *found.libraries) if found else ()
    unset = [] if found or search.refused else search.part.variable
    return {
        "name": search.name,
        "found": found is not None,
        "optional": search.part.optional,
        "root": found and str(found.root),
        "origin": found and found.place.origin,
        "version": (found and found.version) or None,
        "files": list(map(str, files)),
        "passed_over": [*(f"{name} is not set" for name in unset), *map(str, search.losses)],
    }


def _fix(survey: Survey) -> str | None:
    missing = [one for one in survey.searches if one.missing]
    if survey.fix and not any(one.refused for one in missing):
        return survey.fix
    settings = []
    for one in missing:
        variable = one.refused.place.origin if one.refused else next(iter(one.part.variable), "")
        if one.refused and variable not in one.part.variable:
            return f"unset {variable}"
        usable = next((loss.place.root for loss in one.losses if loss.usable), None)
        if variable:
            settings.append(f"{variable}={shlex.quote(str(usable or f'/path/to/{one.name}'))}")
    return f"export {' '.join(settings)}" if settings else None


def _problem(error: PolywheelError) -> View:
    return {"problem": "\n".join([error.message, *error.details]), "fix": error.hint or None}
