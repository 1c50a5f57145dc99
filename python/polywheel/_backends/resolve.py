"""Turns a backend's name into everything that a plan needs of it."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from polywheel._backends import archs as arch_choice
from polywheel._backends import vendor
from polywheel._backends.definitions import kind_of, table_of
from polywheel._backends.flavour import check_flavour
from polywheel._backends.kind import BackendQuery, Kind, Survey
from polywheel._backends.model import Arch, Backend
from polywheel._base import globs
from polywheel._base.context import Context
from polywheel._base.flags import Flags
from polywheel._base.platforms import Platform
from polywheel._compile.model import Compilers
from polywheel._config.extensions import Extension, declared_extensions
from polywheel._config.model import Project
from polywheel._config.paths import table_flags
from polywheel._envs.model import Environment
from polywheel._frameworks.model import Framework
from polywheel._sdk.search import require
from polywheel._sdk.use import use
from polywheel._toolchains.model import Toolchain, Wanted


def backend_query(
    ctx: Context,
    project: Project | None,
    name: str,
    framework: Framework | None = None,
    environment: Environment | None = None,
    toolchains: Sequence[Toolchain] = (),
    *,
    platform: Platform | None = None,
    extensions: Sequence[Extension] | None = None,
) -> BackendQuery:
    """By default, the query is for this machine and for the extensions in the project's table."""
    site_dirs = [framework.root.parent] if framework else []
    site_dirs += environment.site_dirs if environment else ()
    if extensions is None:
        extensions = declared_extensions(ctx, project, name) if project else ()
    return BackendQuery(
        ctx=ctx,
        project=project,
        platform=platform or ctx.host,
        name=name,
        table=table_of(ctx, project, name),
        framework=framework,
        toolchains=tuple(toolchains),
        site_dirs=tuple(dict.fromkeys(site_dirs)),
        extensions=tuple(extensions),
    )


def toolchains_to_fetch(query: BackendQuery) -> tuple[str, ...]:
    """Return the catalog entries that supply an SDK which this machine lacks."""
    check_flavour(query)
    if query.only_ships_files:
        return ()
    survey = kind_of(query.name).survey(query)
    return (survey.fetchable,) if survey.fetchable and not is_host_only(query, survey) else ()


def require_unfetchable(query: BackendQuery, wanted: Sequence[Wanted]) -> None:
    """Fail ahead of gigabytes of downloads when none of them can supply a missing part."""
    if kind_of(query.name) is not vendor or query.only_ships_files:
        return
    survey = vendor.survey(query)
    if is_host_only(query, survey):
        return
    exported = {name for one in wanted for name in one.table.env}
    # A root inside the project may be a link that a toolchain has yet to make.
    settled = [
        one
        for one in survey.searches
        if exported.isdisjoint(one.part.variable)
        and all(root.startswith(("/", "~")) for root in one.part.roots)
    ]
    require(query.name, settled)


def only_ships_files(project: Project, name: str) -> bool:  # SHIM: use query.only_ships_files
    return backend_query(Context({}), project, name).only_ships_files


def is_host_only(query: BackendQuery, survey: Survey) -> bool:
    """Say whether the host path stands in. Half an SDK is a mistake, never a reason to."""
    if query.table.without_sdk != "host" or survey.complete or survey.evidence:
        return False
    if survey.fetchable and query.fetch_sdk:
        return False
    variables = (name for part in query.table.sdk.values() for name in part.variable)
    return not any(map(query.ctx.value, variables))


def resolve_backend(
    ctx: Context,
    project: Project,
    name: str,
    framework: Framework | None,
    toolchains: Sequence[Toolchain],
    compilers: Compilers,
    environment: Environment,
    archs: tuple[str, ...],
) -> Backend:
    # SHIM: use resolve
    query = backend_query(ctx, project, name, framework, environment, toolchains)
    return resolve(query, compilers, archs)


def resolve(query: BackendQuery, compilers: Compilers, archs: tuple[str, ...]) -> Backend:
    """Find a backend's SDK and device compiler. `archs` are those given by `--arch`."""
    ctx, name = query.ctx, query.name
    kind, table = kind_of(name), query.table
    notes = check_flavour(query)
    own = table_flags(ctx, query.root, table)
    if query.project and query.only_ships_files:
        suffix, _ = declared_names(ctx, query.project, name)
        backend = _from_parts(query, kind, Survey(), archs)
        backend = replace(backend, wheel_suffix=suffix, needs_device=name != "cpu")
    elif is_host_only(query, survey := kind.survey(query)):
        arch_choice.named(kind, table, archs, "--arch")
        backend = _host_only(query, survey)
        sdk = table.outside
        kept = (item for item in own.libraries if not globs.matches(f"lib{item}.so", sdk))
        own = replace(own, libraries=tuple(kept))
    else:
        require(name, survey.searches, survey.fix)
        backend = kind.complete(query, survey, _from_parts(query, kind, survey, archs), compilers)
    return replace(
        backend,
        flags=backend.flags + own,
        variables=backend.variables | table.env,
        requires=table.requires,
        notes=(*backend.notes, *notes),
    )


def declared_names(ctx: Context, project: Project, name: str) -> tuple[str, tuple[Arch, ...]]:
    """Return a backend's wheel suffix and archs from the config alone, with no SDK."""
    kind, table = kind_of(name), table_of(ctx, project, name)
    if table.framework is None:
        table = replace(table, framework=project.settings.framework)
    origin = f"tool.polywheel.backends.{name}.archs"
    return kind.wheel_suffix(name, table), arch_choice.named(
        kind, table, table.archs or table.default_archs, origin
    )


def _from_parts(query: BackendQuery, kind: Kind, survey: Survey, flag: tuple[str, ...]) -> Backend:
    name, table = query.name, query.table
    archs, origin = arch_choice.choose(query, kind, flag)
    listed = ";".join(word for arch in archs for word in arch.spellings)
    sdk = use(query.ctx, survey.searches)
    framework = query.framework
    keys = (framework.name, f"{framework.name}-{framework.flavour}") if framework else ()
    defines = tuple(define for key in keys for define in table.sdk_defines.get(key, ()))
    origins = {one.name: str(one.found.place) for one in survey.searches if one.found}
    notes = []
    if archs:
        origins["archs"] = f"{listed} ({origin})"
        if origin == arch_choice.DEFAULT:
            notes.append(f"no arch is named or detected, so backend {name} builds for {listed}")
    return Backend(
        name=name,
        device=table.device or name,
        local_label=name.replace("-", ".").replace("_", "."),
        wheel_suffix=name,
        identity=sdk.identity,
        archs=archs,
        archs_named=bool(archs) and origin not in (arch_choice.DETECTED, arch_choice.DEFAULT),
        needs_device=True,
        flags=sdk.flags + Flags(defines=defines),
        variables=sdk.variables
        | ({table.arch_variable: listed} if table.arch_variable and archs else {}),
        bundled=sdk.bundled,
        outside=(*sdk.outside, *table.outside),
        runtime_dirs=sdk.runtime_dirs,
        origins=origins,
        notes=tuple(notes),
        devices=table.devices,
    )


def _host_only(query: BackendQuery, survey: Survey) -> Backend:
    name = query.name
    unset = ", ".join(one.part.variable[0] for one in survey.searches if one.part.variable)
    return Backend(
        name=name,
        device="cpu",
        local_label=f"{name}.host",
        wheel_suffix=f"{name}-host",
        identity="host",
        host_only=True,
        flags=Flags(defines=("POLYWHEEL_HOST_ONLY",)),
        origins={"sdk": 'none, so the host path is built (without-sdk = "host")'},
        notes=(
            f"no {name} SDK was found, so this is a host-only build: "
            f"it runs the plugin's host path on the CPU and holds no device code"
            + (f" (set {unset} to build for the device)" if unset else ""),
        ),
    )
