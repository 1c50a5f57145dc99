"""Decides which optional features are on: forced, forbidden, or found."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from polywheel._backends.definitions import switch_name, variable_stem
from polywheel._backends.model import Feature
from polywheel._base.context import Context
from polywheel._base.errors import SdkError
from polywheel._config.backend_tables import FeatureTable, PartTable
from polywheel._config.model import Project
from polywheel._config.paths import table_flags
from polywheel._sdk import places
from polywheel._sdk.model import Place, Search
from polywheel._sdk.search import UnfitError, examine, search
from polywheel._sdk.use import use
from polywheel._toolchains.model import Toolchain

_OLDER_SWITCHES = {"BUILD_WITH_MOONCAKE": "BUILD_MOONCAKE"}


def resolve_features(
    ctx: Context, project: Project, toolchains: Sequence[Toolchain]
) -> tuple[Feature, ...]:
    """Return every declared feature. Those that must be on and cannot are one error."""
    features, problems = [], []
    for name in project.settings.features:
        try:
            features.append(resolve_feature(ctx, project, name, toolchains))
        except SdkError as error:
            problems.append(error)
    if len(problems) == 1:
        raise problems[0]
    if problems:
        raise SdkError(
            f"{len(problems)} features cannot be built",
            details=[line for error in problems for line in str(error).splitlines()],
        )
    return tuple(features)


def resolve_feature(
    ctx: Context, project: Project, name: str, toolchains: Sequence[Toolchain]
) -> Feature:
    table = project.settings.features[name]
    switch = switch_name(name)
    if ctx.switch(switch) is None and ctx.value(_OLDER_SWITCHES.get(switch, switch)):
        switch = _OLDER_SWITCHES[switch]
    forced = ctx.switch(switch)
    remedy = _remedy(name, table)
    if forced is False:
        return Feature(name, False, f"{switch} is off", remedy)
    if forced is None and not (table.detect and (table.headers or _named(table))):
        return Feature(name, False, f"{switch} is not set", remedy)
    result = look_for(ctx, project, name, toolchains)
    if result.found is None:
        if forced or result.refused:
            raise SdkError(
                f"feature {name} "
                + (f"is forced on by {switch}, but was not found" if forced else "cannot be used"),
                details=map(str, result.losses),
                hint=f"{remedy}; or leave it out with {switch}=0",
            )
        return Feature(name, False, f"not found: {result.losses[-1]}", remedy)
    sdk = use(ctx, [result])
    own = table_flags(ctx, project.root, table)
    by_path = tuple(item for item in own.libraries if item not in result.part.libraries)
    return Feature(
        name,
        True,
        f"{switch} is on" if forced else f"found in {result.found.place}",
        remedy,
        sdk.identity,
        sdk.flags + replace(own, libraries=by_path),
        sdk.bundled,
        sdk.outside,
        sdk.runtime_dirs,
    )


def look_for(ctx: Context, project: Project, name: str, toolchains: Sequence[Toolchain]) -> Search:
    table = project.settings.features[name]
    part = PartTable(headers=table.headers, libraries=_named(table), bundle=table.bundle)
    ctx = ctx.with_env({key: text for one in toolchains for key, text in one.variables.items()})
    stem = variable_stem(name)
    includes, libraries = ctx.paths(f"{stem}_INCLUDE_DIR"), ctx.paths(f"{stem}_LIB_DIR")
    # A variable replaces its half of every place, so it is checked on its own first.
    for variable, folders, half in (
        (f"{stem}_INCLUDE_DIR", includes, PartTable(headers=part.headers)),
        (f"{stem}_LIB_DIR", libraries, PartTable(libraries=part.libraries)),
    ):
        if folders:
            origin = f"{variable}={ctx.value(variable)}"
            named = Place(origin, None, tuple(folders), tuple(folders), explicit=True)
            try:
                examine(half, named)
            except UnfitError:
                return search(name, half, [named])
    if includes and libraries:
        origin = f"{stem}_INCLUDE_DIR and {stem}_LIB_DIR"
        return search(name, part, [Place(origin, None, tuple(includes), tuple(libraries), True)])
    candidates = _places(ctx, project.root, name, table, part, toolchains)
    if includes or libraries:
        variable = f"{stem}_INCLUDE_DIR" if includes else f"{stem}_LIB_DIR"
        candidates = (
            Place(
                f"{place} with {variable}",
                None,
                tuple(includes) or place.include_dirs,
                tuple(libraries) or place.library_dirs,
                shared=place.shared and not includes,
            )
            for place in candidates
        )
    result = search(name, part, candidates)
    if result.found is None and (includes or libraries):
        ctx.report.warn(f"{variable} is set, but the rest of feature {name} was not found")
    return result


def _places(
    ctx: Context,
    root: Path,
    name: str,
    table: FeatureTable,
    part: PartTable,
    toolchains: Sequence[Toolchain],
) -> Iterator[Place]:
    system = places.system(ctx)
    if table.include_dirs or table.library_dirs:
        yield Place(
            f"the folders in tool.polywheel.features.{name}",
            None,
            tuple(ctx.expand(text, root) for text in table.include_dirs) or system.include_dirs,
            tuple(ctx.expand(text, root) for text in table.library_dirs) or system.library_dirs,
        )
    for toolchain in toolchains:
        place = places.under(part, toolchain.root, f"toolchain {toolchain.name}")
        yield replace(place, shared=True)
    names = table.pkg_config or dict.fromkeys((name, *part.libraries))
    yield from places.pkg_config(ctx, list(names))
    yield from places.prefixes(ctx, part)
    yield system


def _named(table: FeatureTable) -> tuple[str, ...]:
    """Return the libraries that are searched for, as opposed to those given by path."""
    return tuple(item for item in table.libraries if os.sep not in item)


def _remedy(name: str, table: FeatureTable) -> str:
    stem = variable_stem(name)
    wanted = [
        *([(", ".join(table.headers), f"{stem}_INCLUDE_DIR=DIR")] if table.headers else []),
        *(
            [(", ".join(f"lib{item}" for item in _named(table)), f"{stem}_LIB_DIR=DIR")]
            if _named(table)
            else []
        ),
    ]
    remedy = f"build with {switch_name(name)}=1"
    if not wanted:
        return remedy
    files, variables = zip(*wanted, strict=True)
    return f"{remedy}, after installing {' and '.join(files)} or setting {' and '.join(variables)}"
