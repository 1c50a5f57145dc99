"""Wheels that a project declares by hand, packed from templates and from what the build made."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from polywheel._base.context import Context
from polywheel._base.freshness import Digests, Stamp
from polywheel._base.state import key_of, own_code
from polywheel._plan.model import Target
from polywheel._plan.wheel_names import stable_floor, variant
from polywheel._wheels import dynamic, metadata
from polywheel._wheels.declared.expansion import Declared, expand
from polywheel._wheels.declared.sources import (
    Source,
    check_apart,
    check_owners,
    family,
    gather,
    pinned,
)
from polywheel._wheels.inputs import platform_override
from polywheel._wheels.model import Wheel


def declared_names(ctx: Context, target: Target) -> list[str]:
    """Name the declared wheels for a plan, and refuse what can be refused before a build."""
    project = target.project
    if not project.settings.wheels or not target.packaging.declared_wheels:
        return []
    version = project.settings.metadata.get("version", project.pyproject["project"].get("version"))
    # A dynamic version may come from a file that the build has yet to generate.
    wheels = expand(ctx, target, str(version or "0"))
    for wheel in wheels:
        pinned(wheel, wheels)
    return [wheel.file_name for wheel in wheels]


def declared_wheels(
    ctx: Context,
    target: Target,
    digests: Digests,
    starting: Callable[[str], None],
    own: Sequence[Wheel] = (),
) -> tuple[Wheel, ...]:
    """Bring the target's declared wheels up to date, those for other Pythons and systems too.

    `own` are the wheels of its layout, which they are installed with.
    """
    project = target.project
    wheels = expand(ctx, target, str(dynamic.project_table(ctx, project)["version"]))
    sources = {wheel.file_name: gather(project, wheel) for wheel in wheels}
    families = [family(wheel, wheels) for wheel in wheels]
    for members in families:
        check_owners(members, sources)
    for other in own:
        check_apart(other, wheels, sources)
    inputs = {name: _file_inputs(digests, found) for name, found in sources.items()}
    tables = [_project_table(ctx, target, wheel, wheels) for wheel in wheels]

    made: list[Wheel] = []
    announced = False
    for (wheel, *others), table in zip(families, tables, strict=True):
        read = inputs[wheel.file_name] | {
            "the metadata": key_of(table),
            "the settings": _settings(ctx, target, wheel),
            **{name: digests.of(project.root / name) for name in table["license-files"]},
        }
        # Only a binary can need what is pinned, which for the rest differs with each Python.
        if any(".so" in name or text.endswith("runs") for name, text in read.items()):
            read["what it pins"] = key_of([sorted(sources[other.file_name]) for other in others])
        record = target.graph.work / "declared" / f"{key_of(wheel.file_name, variant(target))}.json"
        stamp = Stamp(ctx, record, digests, read)
        if reason := stamp.why_stale():
            from polywheel._wheels.declared.packing import make

            (ctx.report.detail if announced else starting)(f"{wheel.named.distribution}: {reason}")
            announced = True
            earlier = stamp.outputs
            stamp.forget()
            beside = [item for other in others for item in sources[other.file_name].items()]
            path = make(ctx, target, digests, wheel, sources[wheel.file_name], table, beside)
            for old in earlier:
                if old != path and old.parent == path.parent:
                    old.unlink(missing_ok=True)
            stamp.record([path])
        (path,) = stamp.outputs
        made.append(Wheel(path, path.stat().st_size, digests.of(path)))
    return tuple(made)


def installable(target: Target, wheels: Iterable[Wheel]) -> tuple[Wheel, ...]:
    """Keep the wheels that the target's Python can install here, one for each distribution."""
    import platform

    python = target.cell.python
    kept: dict[str, Wheel] = {}
    for wheel in wheels:
        *_, oldest, abi, system = wheel.path.stem.split("-")
        if abi == "abi3":
            fits = int(oldest[3:]) <= python.version[1] and not python.abi_tag.endswith("t")
        else:
            fits = oldest in ("py3", python.abi_tag.rstrip("t")) and abi in ("none", python.abi_tag)
        if fits and (
            system == "any" or ("linux" in system and system.endswith(platform.machine()))
        ):
            kept.setdefault(wheel.distribution, wheel)
    return tuple(kept.values())


def _file_inputs(digests: Digests, sources: Mapping[str, Source]) -> dict[str, str]:
    return {
        name: digests.of(source.path) + (" runs" if source.path.stat().st_mode & 0o100 else "")
        for name, source in sources.items()
    }


def _settings(ctx: Context, target: Target, wheel: Declared) -> str:
    settings = target.project.settings
    # Folders differ between targets that share the wheel, and the files in them are inputs.
    values = {name: text for name, text in wheel.placeholders.values.items() if text[:1] != "/"}
    limits = (
        settings.manylinux,
        settings.size_budget,
        settings.outside,
        settings.allow_build_paths,
        platform_override(ctx, target),
    )
    return key_of(own_code(), wheel.table, values, limits, ctx.value("SOURCE_DATE_EPOCH"))


def _project_table(
    ctx: Context, target: Target, wheel: Declared, wheels: Sequence[Declared]
) -> dict[str, Any]:
    own = wheel.placeholders.fill_table(wheel.table.metadata, f"{wheel.where}.metadata")
    settings = msgspec.structs.replace(
        target.project.settings,
        name=wheel.named.distribution,
        metadata=own | {"version": wheel.named.version(wheel.version)},
    )
    requirements = wheel.filled(wheel.table.requires)
    requirements += [
        f"{other.named.distribution}=={other.named.version(other.version)}"
        for other in pinned(wheel, wheels)
    ]
    framework = target.framework
    if framework and any(module.uses_framework for module in wheel.modules):
        pin = metadata.framework_pin(
            framework.distribution, framework.version, stable_floor(target)
        )
        requirements.append(pin if settings.pin_framework else framework.distribution)
    table = metadata.project_table(
        ctx, replace(target.project, name=wheel.named.distribution, settings=settings)
    )
    return metadata.requiring(table, requirements)
