"""What a wheel claims, which is what the audit holds it to."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path
from platform import machine

from msgspec import Struct, field

from polywheel._backends.model import Arch
from polywheel._frameworks import flags as framework_flags
from polywheel._plan.model import Module, Target
from polywheel._plan.wheel_names import device_files, has_device_sources, stable_floor, variant

_SANITIZER_RUNTIMES = ("libasan.so*", "libubsan.so*", "libtsan.so*", "libclang_rt.*")


class Policy(Struct, frozen=True):
    wheel: str = "the wheel"
    """Its name, for messages."""
    python: str = "py3"
    abi: str = "none"
    """These two are as in its file name."""
    platform: str | None = None
    """A platform tag that it is to carry, in place of the one that the audit finds."""
    manylinux: str | None = None
    """The newest glibc that it may need."""
    outside: tuple[str, ...] = ()
    """Patterns of the libraries that it deliberately does not ship."""
    provided: tuple[str, ...] = ()
    """Libraries that a wheel installed beside it, or the loader, supplies."""
    modules: Mapping[str, Module] = field(default_factory=dict)
    """The members that polywheel compiled."""
    not_imported: tuple[str, ...] = ()
    """Members, besides the `abi = "none"` ones among those, that Python never imports."""
    stable_abi: tuple[str, ...] = ()
    """Patterns of members, besides those modules, that may use only torch's stable ABI."""
    archs: tuple[Arch, ...] = ()
    """The archs whose code it must hold."""
    archs_required: bool = True
    """Off when the archs are only a default, so that a missing one is a warning."""
    device_files: frozenset[str] = frozenset()
    """Members that the project says are device code, in whatever format."""
    build_paths: tuple[str, ...] = ()
    allow_build_paths: tuple[str, ...] = ()
    prebuilt: tuple[Path, ...] = ()
    """What a script built. A build path that came from one of these is only reported."""
    local: bool = False
    """It is made for this machine alone, so every fault is only a warning."""

    @property
    def processor(self) -> str:
        return processor_of((self.platform or "").split(".")[0]) or machine()


def processor_of(tag: str) -> str | None:
    """Return the processor of a Linux platform tag."""
    found = re.fullmatch(r"(?:many|musl)?linux(?:_[0-9]+_[0-9]+|1|2010|2014)?_(\w+)", tag)
    return found[1] if found else None


def policy_for(target: Target) -> Policy:
    """Return what holds for all of a target's wheels."""
    project, backend = target.project, target.backend
    settings = project.settings
    for_debugging = bool(variant(target))
    local = not target.packaging.portable
    outside = [*settings.outside, *backend.outside]
    outside += [name for feature in target.features if feature.enabled for name in feature.outside]
    if target.framework:
        outside += framework_flags.outside(target.framework)
    if target.mode.sanitize:
        outside += _SANITIZER_RUNTIMES
    return Policy(
        manylinux=None if for_debugging or local else settings.manylinux,
        outside=tuple(outside),
        stable_abi=("**",) if stable_floor(target) else (),
        archs_required=_promises_archs(target),
        build_paths=() if for_debugging or local else _build_paths(target),
        allow_build_paths=settings.allow_build_paths,
        prebuilt=tuple(output for run in target.plugin_runs for output in run.outputs),
        local=local,
    )


def _promises_archs(target: Target) -> bool:
    """Say whether the user named archs, and something in the build was to compile for them."""
    compiled = has_device_sources(target) or target.plugin_runs or device_files(target)
    return target.backend.archs_named and bool(compiled)


def _build_paths(target: Target) -> tuple[str, ...]:
    folders = [target.project.root, target.work, *target.environment.site_dirs]
    folders += [Path(folder) for folder in target.graph.frozen_dirs]
    spelled = {spell(folder) for folder in folders for spell in (os.fspath, os.path.realpath)}
    return tuple(sorted(spelled - {"/"}))
