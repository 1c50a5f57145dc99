"""The wheel step: stage, audit, pack."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from polywheel._base.context import Context
from polywheel._base.errors import BuildError
from polywheel._base.freshness import Digests, Stamp
from polywheel._base.state import key_of
from polywheel._plan.model import Target
from polywheel._plan.wheel_names import output_folder, planned
from polywheel._steps.step import Step, running
from polywheel._wheels import family, ledger, metadata
from polywheel._wheels.gather import gather
from polywheel._wheels.inputs import inputs_of
from polywheel._wheels.model import Wheel
from polywheel._wheels.tree import FRONT


def wheel(ctx: Context, target: Target) -> tuple[Wheel, ...]:
    """Bring the target's wheels up to date, and return all that it installs."""
    with running(ctx, "wheel", target.id, target.work) as step:
        digests = Digests(ctx, target.work / "wheel-digests.json")
        wheels = _own_wheels(step, target, digests) if planned(target) else ()
        if target.project.settings.wheels and target.packaging.declared_wheels:
            from polywheel._wheels.declared import declared_wheels

            wheels += declared_wheels(step.ctx, target, digests, step.starting, wheels)
        digests.save()
        return wheels


def check_shared(target: Target, wheels: Iterable[Wheel], earlier: Iterable[Wheel]) -> None:
    """Refuse a wheel that an earlier target of this run wrote, and tested, with other content."""
    # The front wheel may rightly gain an extra, for a backend whose name only its SDK decides.
    contents = {each.path: each.payload or each.sha256 for each in earlier}
    for each in wheels:
        if contents.get(each.path) not in (None, each.payload or each.sha256):
            raise BuildError(
                f"{target.id} shares {each.path.name} with another target, but its content differs",
                hint="`generate` commands, hooks and the plugin must write the same files "
                "for every backend, Python and framework that the wheel serves",
            )


def _own_wheels(step: Step, target: Target, digests: Digests) -> tuple[Wheel, ...]:
    ctx = step.ctx
    table = metadata.project_table(ctx, target.project)
    table["version"] = version = planned(target)[0].version(metadata.normal_version(table))
    tree = gather(ctx, target)
    siblings = _siblings(ctx, target, version) if tree.split else []
    extras = family.front_extras(ctx, target, siblings)
    inputs = inputs_of(ctx, target, tree, table, digests) | {"the extras": key_of(extras)}
    stamp = Stamp(ctx, target.work / "wheel-stamp.json", digests, inputs)
    last = ledger.own(ctx, target)
    reason = stamp.why_stale()
    if last and not reason:
        return tuple(last.wheels.values())

    from polywheel._wheels.assembly import assemble
    from polywheel._wheels.staging import stage

    step.starting(reason or "no earlier result")
    stamp.forget()
    staged = stage(ctx, target, tree, digests, version, extras)
    loose = [
        path
        for path, entry in tree.entries.items()
        if tree.split and entry.owner != FRONT and not path.startswith(f"{tree.backend_folder}/")
    ]
    family.check_owners(loose, target, siblings)
    others = ledger.others(ctx, target)
    earlier = [*others, last] if last else others
    fronts = {
        each: other.backend
        for other in siblings
        for each in other.wheels.values()
        if each.payload and other.backend != tree.backend and digests.of(each.path) == each.sha256
    }
    wheels = assemble(ctx, target, tree, staged, table, extras, digests, earlier)
    _report_replaced(ctx, target, fronts, wheels.values())
    archs = family.configured_archs(target, tree.backend)
    own = family.own_extras(target)
    published = ledger.Published(tree.backend, version, wheels, own, loose, archs)
    ledger.record(ctx, target, published, others)
    stamp.record([*(each.path for each in wheels.values()), *staged.libraries])
    packed = [key for key in wheels if all(wheels[key] is not e.wheels.get(key) for e in earlier)]
    if len(packed) < len(wheels):
        step.status = f"done, {len(wheels) - len(packed)} of {len(wheels)} as before"
    return tuple(wheels.values())


def _report_replaced(
    ctx: Context, target: Target, fronts: Mapping[Wheel, str], wheels: Iterable[Wheel]
) -> None:
    """Between two runs, an edit and a `generate` that differs by backend look alike."""
    payloads = {each.path: each.payload for each in wheels}
    for front, backend in fronts.items() if target.project.settings.generate else ():
        if payloads.get(front.path, front.payload) != front.payload:
            ctx.report.warn(
                f"{front.path.name} now holds other files than when backend {backend} was built; "
                "unless you edited them, `generate` differs by backend, and that backend's "
                "wheels are now wrong: move what differs into an `overlay`"
            )


def _siblings(ctx: Context, target: Target, version: str) -> list[ledger.Published]:
    """Return what other targets have in dist/ that can be installed with this one's wheels."""
    folder = output_folder(target)
    return [
        other
        for other in ledger.others(ctx, target)
        if other.version == version
        and other.backend in target.project.settings.backends
        and all(each.path.parent == folder and each.path.exists() for each in other.wheels.values())
    ]
