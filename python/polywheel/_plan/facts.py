"""What is found out about this machine for one cell, once its downloads are in."""

from __future__ import annotations

import shlex

from msgspec import Struct
from msgspec.structs import replace

from polywheel._backends.features import resolve_features
from polywheel._backends.model import Backend, Feature
from polywheel._backends.resolve import (
    backend_query,
    require_unfetchable,
    resolve_backend,
    toolchains_to_fetch,
)
from polywheel._base.context import Context
from polywheel._compile.compilers import command_of, host_compilers
from polywheel._compile.model import Compiler, Compilers
from polywheel._config.model import Project
from polywheel._envs.model import Environment
from polywheel._frameworks.model import Framework
from polywheel._frameworks.probe import probe
from polywheel._plan.matrix import NO_BACKEND
from polywheel._plan.model import Cell, Options
from polywheel._toolchains import exports, select
from polywheel._toolchains.model import Toolchain, Wanted

_FETCHED_COMPILER = "clang"


class Facts(Struct, frozen=True):
    cell: Cell
    project: Project
    options: Options
    environment: Environment
    toolchains: tuple[Toolchain, ...]
    framework: Framework | None
    compilers: Compilers
    backend: Backend
    features: tuple[Feature, ...]
    exported: dict[str, str]
    """The variables of the toolchains, the SDK and the host compilers."""


def framework_of(ctx: Context, cell: Cell, environment: Environment) -> Framework | None:
    return probe(ctx, environment, cell.framework) if cell.framework else None


def wanted_toolchains(
    ctx: Context, project: Project, cell: Cell, sdks: tuple[str, ...] = ()
) -> tuple[Wanted, ...]:
    if cell.backend == NO_BACKEND:
        return ()
    compiler = (_FETCHED_COMPILER,) if _fetches_compiler(ctx, project) else ()
    return select.needed(ctx, project, cell.backend, (*sdks, *compiler))


def check_sdk_first(ctx: Context, project: Project, cell: Cell, environment: Environment) -> None:
    if wanted := wanted_toolchains(ctx, project, cell):
        request = backend_query(ctx, project, cell.backend, environment=environment)
        require_unfetchable(request, project, wanted)


def missing_sdks(
    ctx: Context,
    project: Project,
    cell: Cell,
    environment: Environment,
    toolchains: tuple[Toolchain, ...],
) -> tuple[str, ...]:
    """Name the catalog entries that stand in for an SDK which this machine lacks."""
    if cell.backend == NO_BACKEND:
        return ()
    framework = framework_of(ctx, cell, environment)
    return toolchains_to_fetch(ctx, project, cell.backend, framework, environment, toolchains)


def configured_compiler(ctx: Context, project: Project) -> str | None:
    """Return the command, with a path that starts it taken from the project's folder."""
    text = ctx.value("POLYWHEEL_COMPILER") or (project.settings.compiler or "").strip()
    if not text:
        return None
    program, *arguments = command_of(text, "the compiler setting", project.root)
    if "/" in program:
        program = str(ctx.expand(program, project.root))
    return shlex.join([program, *arguments])


def _fetches_compiler(ctx: Context, project: Project) -> bool:
    return configured_compiler(ctx, project) == _FETCHED_COMPILER and not ctx.value("CXX")


def gather(
    ctx: Context,
    project: Project,
    options: Options,
    cell: Cell,
    environment: Environment,
    toolchains: tuple[Toolchain, ...],
) -> Facts:
    given = (cell, project, options, environment, toolchains)
    if cell.backend == NO_BACKEND:
        absent = Compiler((), "none", "", "")
        nothing = Backend(NO_BACKEND, NO_BACKEND, "", NO_BACKEND, "")
        return Facts(*given, None, Compilers(absent, absent), nothing, (), {})

    framework = framework_of(ctx, cell, environment)
    exported = exports.variables(ctx, toolchains)
    ctx = ctx.with_env(exported)
    clang = None
    if _fetches_compiler(ctx, project):
        clang = next(tool.root for tool in toolchains if tool.name == _FETCHED_COMPILER)
    host = host_compilers(ctx, configured_compiler(ctx, project), clang)
    backend = resolve_backend(
        ctx, project, cell.backend, framework, toolchains, host, environment, options.archs
    )
    exported |= {"CC": shlex.join(host.c.argv), "CXX": shlex.join(host.cxx.argv)}
    return Facts(
        *given,
        framework,
        replace(host, device=backend.device_compiler),
        backend,
        resolve_features(ctx, project, toolchains),
        exported | backend.variables,
    )
