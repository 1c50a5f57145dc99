"""Fills, audits and packs one declared wheel."""

from __future__ import annotations

import posixpath
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from polywheel._base import files
from polywheel._base.context import Context
from polywheel._base.errors import BuildError, ConfigError
from polywheel._base.freshness import Digests
from polywheel._plan.model import Target
from polywheel._plan.wheel_names import output_folder, variant
from polywheel._wheels import elf, metadata, patching
from polywheel._wheels.audit import audit
from polywheel._wheels.audit.libraries import ORIGIN
from polywheel._wheels.audit.policy import policy_for
from polywheel._wheels.content import Content
from polywheel._wheels.declared.expansion import Declared
from polywheel._wheels.declared.sources import Source
from polywheel._wheels.inputs import platform_override
from polywheel._wheels.pack import pack


def make(
    ctx: Context,
    target: Target,
    digests: Digests,
    wheel: Declared,
    sources: Mapping[str, Source],
    table: dict[str, Any],
    beside: Iterable[tuple[str, Source]],
) -> Path:
    """`table` is its `[project]` table, and `beside` the files of the wheels that it pins."""
    scratch = files.fresh_folder(target.work / "declared")
    members: dict[str, Content] = {}
    tag = wheel.platform
    for name, source in _once_each(sources).items():
        path = source.path
        if binary := elf.read(path):
            tag = tag or platform_override(ctx, target)
            path = _patched(ctx, target, digests, wheel, path, binary, scratch)
        elif source.template:
            path = scratch / f"template-{len(members)}"
            path.write_bytes(
                wheel.placeholders.fill_file(source.path.read_bytes(), str(source.path))
            )
            shutil.copymode(source.path, path)
        members[name] = path

    compiled = {module.file: module for module in wheel.modules}
    libraries = [(name, elf.read(source.path)) for name, source in beside]
    policy = replace(
        policy_for(target),
        wheel=wheel.named.distribution,
        python=wheel.named.python,
        abi=wheel.named.abi,
        platform=tag,
        modules={name: compiled[s.path] for name, s in sources.items() if s.path in compiled},
        stable_abi=(),
        provided=tuple(found.soname or posixpath.basename(n) for n, found in libraries if found),
    )
    verdict = audit(ctx, members, policy)
    platform = tag or verdict.platform or "any"
    if platform == "any" and wheel.named.abi != "none":
        raise BuildError(
            f"{wheel.named.distribution} is for {wheel.named.abi} but holds no binary for Linux",
            hint=f'add the module to {wheel.where}, or give it a `platform` or `abi = "none"`',
        )

    dist_info, described = metadata.render(target.project.root, table)
    tags = [f"{wheel.named.python}-{wheel.named.abi}-{each}" for each in platform.split(".")]
    members |= described
    members |= {f"{dist_info}/{name}": data for name, data in verdict.record.items()}
    members[f"{dist_info}/WHEEL"] = metadata.wheel_file(tags, pure=platform == "any")
    path = output_folder(target) / wheel.folder / wheel.named.file_name(wheel.version, platform)
    budget = None if variant(target) else target.project.settings.size_budget
    pack(ctx, scratch / path.name, members, dist_info, target.request.jobs, budget)
    with files.replacing(path) as partial:
        shutil.move(scratch / path.name, partial)  # dist/ may be on another file system.
    files.remove(scratch)
    return path


def _once_each(sources: Mapping[str, Source]) -> dict[str, Source]:
    """A wheel holds no links, so a library and its links become one file, named by its SONAME."""
    names: dict[tuple[str, Path], list[str]] = {}
    for name, source in sources.items():
        names.setdefault((posixpath.dirname(name), source.path.resolve()), []).append(name)
    kept = {}
    for (folder, path), alike in names.items():
        binary = elf.read(path) if len(alike) > 1 else None
        if binary and binary.soname:
            kept[posixpath.join(folder, binary.soname)] = sources[alike[0]]
        else:
            kept |= {name: sources[name] for name in alike}
    return kept


def _patched(
    ctx: Context,
    target: Target,
    digests: Digests,
    wheel: Declared,
    path: Path,
    binary: elf.Elf,
    scratch: Path,
) -> Path:
    added = wheel.filled(wheel.table.run_paths)
    if strays := [entry for entry in added if not ORIGIN.match(entry)]:
        raise ConfigError(
            f"{wheel.where}.run-paths has {strays[0]}", hint="start each entry with $ORIGIN"
        )
    run_paths = tuple(dict.fromkeys([*filter(ORIGIN.match, binary.run_paths), *added]))
    strip = any(module.file == path for module in wheel.modules) and not variant(target)
    if not strip and (run_paths == binary.run_paths or not (binary.needed or binary.run_paths)):
        return path
    return patching.patched(ctx, path, scratch, digests, run_paths, strip=strip)
