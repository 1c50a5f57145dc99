"""Audits and packs a target's wheels, and puts them in place once all of them are good."""

from __future__ import annotations

import errno
import posixpath
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace
from packaging.specifiers import SpecifierSet

from polywheel._base import files
from polywheel._base.context import Context
from polywheel._base.errors import ConfigError
from polywheel._base.freshness import Digests
from polywheel._base.state import key_of, own_code
from polywheel._plan.model import Target
from polywheel._plan.wheel_names import (
    PlannedWheel,
    has_device_sources,
    output_folder,
    planned,
    python_tags,
    variant,
)
from polywheel._wheels import family, metadata
from polywheel._wheels.audit import audit
from polywheel._wheels.audit.policy import Policy
from polywheel._wheels.gather import module_path
from polywheel._wheels.inputs import content_key, platform_override, settings_key
from polywheel._wheels.ledger import Published
from polywheel._wheels.machine_libraries import wheel_policy
from polywheel._wheels.model import Wheel
from polywheel._wheels.pack import pack
from polywheel._wheels.staging import Staged
from polywheel._wheels.tree import BACKEND, FRONT, Tree


def assemble(
    ctx: Context,
    target: Target,
    tree: Tree,
    staged: Staged,
    table: Mapping[str, Any],
    extras: family.Extras,
    digests: Digests,
    earlier: Sequence[Published],
) -> dict[str, Wheel]:
    """Return the wheels by their keys. One that any target made under its key is kept."""
    existing = {key: wheel for each in earlier for key, wheel in each.wheels.items()}
    scratch, folder = files.fresh_folder(target.work / "packing"), output_folder(target)
    override = platform_override(ctx, target)
    wheels = {}
    for plan in planned(target):
        owner = plan.arch.name if plan.arch else FRONT if plan.role == "front" else BACKEND
        members = {
            path: entry.source
            for path, entry in tree.entries.items()
            if entry.owner == owner or not tree.split
        }
        plan = _retagged(target, plan, staged, members)
        own_table = family.table_for(target, plan, table, extras)
        dist_info, described = metadata.render(target.project.root, own_table)
        members |= described
        _check_python(ctx, target, plan, own_table)
        tag = None if plan.role == "front" else override
        policy = replace(_policy(target, plan, tree, staged, members), platform=tag)
        contents = {path: content_key(digests, source) for path, source in members.items()}
        key = key_of(own_code(), plan, folder, contents, settings_key(ctx, target))
        known = existing.get(key)
        if known and digests.of(known.path) == known.sha256:
            wheels[key] = known
            continue

        verdict = audit(ctx, members, policy)
        platform = tag or verdict.platform or "any"
        tags = [f"{plan.python}-{plan.abi}-{each}" for each in platform.split(".")]
        pure = platform == "any" and plan.role in ("front", "single")
        records = {"WHEEL": metadata.wheel_file(tags, pure), **verdict.record}
        members |= {f"{dist_info}/{name}": data for name, data in records.items()}
        packed = scratch / replace(plan, local="").file_name(table["version"], platform)
        if plan.role != "front":
            _check_unclaimed(target, folder / packed.name, earlier)
        released = not (policy.local or variant(target))
        budget = target.project.settings.size_budget if released else None
        sha256 = pack(ctx, packed, members, dist_info, target.request.jobs, budget)
        naming_extras = (f"{tree.package}/_native.py", *described)
        shared = {path: contents[path] for path in contents if path not in naming_extras}
        payload = key_of(shared) if plan.role == "front" else ""
        wheels[key] = Wheel(folder / packed.name, packed.stat().st_size, sha256, payload)

    for packed in sorted(scratch.iterdir()):
        _publish(packed, folder / packed.name)
    return wheels


def _check_python(
    ctx: Context, target: Target, plan: PlannedWheel, table: Mapping[str, Any]
) -> None:
    allowed, python = table.get("requires-python"), ".".join(map(str, target.cell.python.version))
    if allowed and plan.abi.startswith("cp") and python not in SpecifierSet(allowed):
        ctx.report.warn(
            f"{plan.distribution} is built for Python {python} and requires Python {allowed}, "
            "so installers refuse it; pass --python, or correct `requires-python`"
        )


def _publish(packed: Path, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        packed.replace(path)
    except OSError as error:
        if error.errno != errno.EXDEV:
            error.filename = path  # The message names one file, and this is the one at fault.
            raise
        with files.replacing(path) as partial:
            shutil.move(packed, partial)


def _check_unclaimed(target: Target, path: Path, earlier: Sequence[Published]) -> None:
    """Planning compares the targets of one run, and each nox session is a run of its own."""
    backend = target.backend.name
    for other in earlier:
        rival = other.backend != backend and other.backend in target.project.settings.backends
        if rival and path.exists() and any(each.path == path for each in other.wheels.values()):
            raise ConfigError(
                f"backends {other.backend} and {backend} would both write {path.name}",
                hint="keep local versions, or use the `split` layout, "
                f"or move the wheel of {other.backend} out of {path.parent} first",
            )


def _retagged(
    target: Target, plan: PlannedWheel, staged: Staged, members: Mapping[str, object]
) -> PlannedWheel:
    """Modules that a script built tie a wheel to a Python just as compiled ones do."""
    if plan.abi != "none":
        return plan
    names = [
        path for path in members if path in staged.binaries and staged.binaries[path].is_module
    ]
    libraries = {module.file.name for module in target.modules}
    abis = {
        "abi3" if name.endswith(".abi3.so") else "cpython"
        for name in names
        if posixpath.basename(name) not in libraries
    }
    python, abi = python_tags(target, abis)
    return replace(plan, python=python, abi=abi)


def _policy(
    target: Target,
    plan: PlannedWheel,
    tree: Tree,
    staged: Staged,
    members: Mapping[str, Path | bytes],
) -> Policy:
    archs = (plan.arch,) if plan.arch else target.backend.archs
    if plan.role == "front" or (plan.role == "backend" and not has_device_sources(target)):
        archs = ()
    modules = {tree.place(module_path(module), BACKEND): module for module in target.modules}
    return replace(
        wheel_policy(target),
        wheel=plan.distribution,
        python=plan.python,
        abi=plan.abi,
        archs=archs,
        modules={path: module for path, module in modules.items() if path in members},
        device_files=frozenset(
            path for path, e in tree.entries.items() if e.kind == "device" and path in members
        ),
        provided=tuple(posixpath.basename(p) for p in sorted(staged.binaries) if p not in members),
    )
