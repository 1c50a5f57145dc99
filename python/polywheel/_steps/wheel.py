"""The wheel step: stage, audit, pack."""

from __future__ import annotations

from collections.abc import Iterable

from polywheel._base.context import Context
from polywheel._base.errors import BuildError
from polywheel._base.freshness import Digests, Stamp
from polywheel._base.state import key_of
from polywheel._plan.model import Target
from polywheel._plan.wheel_names import escaped, output_folder, planned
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
        if target.project.settings.wheels and not target.options.pip:
            from polywheel._wheels.declared import declared_wheels

            wheels += declared_wheels(step.ctx, target, digests, step.starting, wheels)
        digests.save()
        return wheels


def check_shared(target: Target, wheels: Iterable[Wheel], earlier: Iterable[Wheel]) -> None:
    """Refuse a wheel that an earlier target of this run wrote, and tested, with other content."""
    # The front wheel may rightly gain an extra, for a backend whose name only its SDK decides.
    front = [escaped(plan.distribution) for plan in planned(target) if plan.role == "front"]
    digests = {each.path: each.sha256 for each in earlier if each.distribution not in front}
    for each in wheels:
        if digests.get(each.path, each.sha256) != each.sha256:
            raise BuildError(
                f"{target.id} shares {each.path.name} with another target, but its content differs",
                hint="`generate` commands, hooks and the plugin must write the same files "
                "for every Python and framework that the wheel serves",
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
    wheels = assemble(ctx, target, tree, staged, table, extras, digests, earlier)
    published = ledger.Published(tree.backend, version, wheels, family.own_extras(target), loose)
    ledger.record(ctx, target, published, others)
    stamp.record([*(each.path for each in wheels.values()), *staged.libraries])
    packed = [key for key in wheels if all(key not in old.wheels for old in earlier)]
    if len(packed) < len(wheels):
        step.status = f"done, {len(wheels) - len(packed)} of {len(wheels)} as before"
    return tuple(wheels.values())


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
