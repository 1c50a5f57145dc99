"""What each of a target's wheels requires, and the extras that tie a split family together."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from polywheel._backends.model import Arch
from polywheel._backends.resolve import declared_names
from polywheel._base.context import Context
from polywheel._base.errors import BuildError
from polywheel._plan.model import Target
from polywheel._plan.wheel_names import PlannedWheel, arch_wheels, escaped, planned, stable_floor
from polywheel._wheels import metadata
from polywheel._wheels.ledger import Extra, Published

Extras = dict[str, Extra]

# What describes the project, as opposed to what it installs and needs.
_DESCRIPTIVE = (
    "authors",
    "classifiers",
    "keywords",
    "license",
    "license-files",
    "maintainers",
    "requires-python",
    "urls",
)


def has_ptx(arch: Arch) -> bool:
    return any(spelling.upper().endswith("+PTX") for spelling in arch.spellings)


def own_extras(target: Target) -> Extras:
    backend = target.backend
    if target.packaging.layout != "split" or backend.host_only:
        return {}
    return _extras(backend.name, backend.wheel_suffix, arch_wheels(target))


def configured_archs(target: Target, backend: str) -> tuple[str, ...]:
    table = target.project.settings.backends.get(backend)
    return tuple(table.archs) if table else ()


def front_extras(ctx: Context, target: Target, siblings: Iterable[Published]) -> Extras:
    """Name every backend's wheels, whether or not they are built on this machine.

    The names follow from the config, so that each backend's build gives the same front wheel.
    A backend that was built under other names, with `--arch` or another toolkit, adds those,
    until its `archs` are edited.
    """
    if target.packaging.layout != "split":
        return {}
    built = own_extras(target)
    for sibling in siblings:
        if sibling.archs == configured_archs(target, sibling.backend):
            built = sibling.extras | built
    extras: Extras = {}
    for name in target.project.settings.backends:
        suffix, archs = declared_names(ctx, target.project, name)
        if not _may_have_arch_wheels(target, name):
            archs = ()
        for each in {x.suffix for x in built.values() if x.backend == name} or {suffix}:
            extras |= _extras(name, each, archs)
    return extras | built


def check_owners(loose: Iterable[str], target: Target, siblings: Iterable[Published]) -> None:
    """Refuse a path that another backend's wheel owns too, since the two install together."""
    for sibling in siblings:
        shared = sorted(set(loose) & set(sibling.loose))
        if shared and sibling.backend != target.backend.name:
            raise BuildError(
                f"two wheels would own {', '.join(shared[:5])}",
                details=[f"those of backends {sibling.backend} and {target.backend.name}"],
                hint="give each backend's file its own name, or ship it in the top-level `files`; "
                f"if that is done, build {sibling.backend} again first",
            )


def table_for(
    target: Target, wheel: PlannedWheel, table: Mapping[str, Any], extras: Extras
) -> dict[str, Any]:
    """Return the `[project]` table of one wheel. `table` has the version that they all share."""
    project, framework, version = target.project, target.framework, table["version"]
    if target.packaging.promised_metadata:
        found = (framework.distribution, framework.version) if framework else None
        return metadata.pip_table(project, table, target.backend.name, found)
    needs = list(target.backend.requires)
    if framework:
        floor = stable_floor(target)
        needs += metadata.framework_needs(project, framework.distribution, framework.version, floor)
    if wheel.role == "single":
        return metadata.requiring(table, needs)
    if wheel.role == "front":
        optional = dict(table.get("optional-dependencies", {}))
        for name, extra in sorted(extras.items()):
            # A backend's own extra brings all of its archs.
            brings = [n for n, x in extras.items() if x.suffix == extra.suffix and not extra.arch]
            pins = [f"{project.name}-{n}=={version}" for n in sorted({extra.suffix, name, *brings})]
            key = next((own for own in optional if escaped(own) == escaped(name)), name)
            optional[key] = [*optional.get(key, []), *pins]
        return {**table, "optional-dependencies": optional}

    summary = f"The {target.backend.wheel_suffix} backend of {project.name}"
    needs = [f"{project.name}=={version}", *needs]
    if wheel.arch:
        summary = f"The {wheel.arch.name} device code of {project.name}"
        needs = [f"{planned(target)[1].distribution}=={version}"]
    extra_name = wheel.distribution.removeprefix(f"{project.name}-")
    usage = f' Install it with `pip install "{project.name}[{extra_name}]"`.'
    return {key: table[key] for key in _DESCRIPTIVE if key in table} | {
        "name": wheel.distribution,
        "version": version,
        "description": summary,
        "readme": {
            "text": f"{summary}.{usage if extra_name in extras else ''}\n",
            "content-type": "text/markdown",
        },
        "dependencies": needs,
    }


def _extras(backend: str, suffix: str, archs: Iterable[Arch]) -> Extras:
    return {suffix: Extra(backend, suffix)} | {
        f"{suffix}-{arch.tag}": Extra(backend, suffix, arch.name, has_ptx(arch)) for arch in archs
    }


def _may_have_arch_wheels(target: Target, backend: str) -> bool:
    settings = target.project.settings
    plugin = settings.plugin
    has_plugin = plugin is not None and backend in (plugin.backends or [backend])
    return has_plugin or settings.backends[backend].device_files is not None
