"""Which wheels a target makes, and what they are called."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from msgspec import Struct

from polywheel._backends.definitions import variable_stem
from polywheel._backends.model import Arch
from polywheel._base.errors import ConfigError
from polywheel._config.model import Project
from polywheel._plan.model import Target

Role = Literal["single", "front", "backend", "arch"]


class PlannedWheel(Struct, frozen=True):
    """A wheel's name, less the version and platform, which are known only once it is staged."""

    role: Role
    distribution: str
    local: str
    """What is added to the local part of the version."""
    python: str = "py3"
    abi: str = "none"
    arch: Arch | None = None

    def version(self, base: str) -> str:
        return f"{base}{'.' if '+' in base else '+'}{self.local}" if self.local else base

    def file_name(self, base_version: str, platform: str) -> str:
        parts = (escaped(self.distribution), self.version(base_version), self.python, self.abi)
        return f"{'-'.join(parts)}-{platform}.whl"


def escaped(distribution: str) -> str:
    return re.sub(r"[-_.]+", "_", distribution).lower()


def planned(target: Target) -> tuple[PlannedWheel, ...]:
    """Return the target's wheels, less the declared ones."""
    project, backend, settings = target.project, target.backend, target.project.settings
    placed = not settings.extensions or any(table.extensions for table in settings.wheels.values())
    if settings.wheels and placed and target.packaging.declared_wheels and not settings.package:
        return ()
    tags = python_tags(target, {module.abi for module in target.modules})
    if target.packaging.promised_metadata:
        # pip refuses a wheel whose name or version differs from the metadata that it was given.
        return (PlannedWheel("single", project.pyproject["project"]["name"], "", *tags),)
    if target.packaging.layout == "single":
        labels = [backend.local_label, _framework_label(target)] if settings.local_version else []
        labels = labels or ["host" if backend.host_only else ""]
        return (PlannedWheel("single", project.name, _local(*labels, variant(target)), *tags),)
    name, local = f"{project.name}-{backend.wheel_suffix}", _local(variant(target))
    return (
        PlannedWheel("front", project.name, local),
        PlannedWheel("backend", name, local, *tags),
        *(PlannedWheel("arch", f"{name}-{a.tag}", local, arch=a) for a in arch_wheels(target)),
    )


def arch_wheels(target: Target) -> tuple[Arch, ...]:
    """Return the archs that get a wheel of their own."""
    if target.packaging.layout != "split":
        return ()
    if has_device_sources(target) and not target.plugin_runs and not device_files(target):
        return ()  # The extensions hold all the device code, and they stay with the backend.
    return target.backend.archs


def has_device_sources(target: Target) -> bool:
    device = target.backend.device_compiler
    sources = (source for binary in target.graph.binaries for source in binary.sources)
    return device is not None and any(source.endswith(device.suffixes) for source in sources)


def device_files(target: Target) -> str | None:
    table = target.project.settings.backends.get(target.backend.name)
    return table.device_files if table and not target.backend.host_only else None


def python_tags(target: Target, abis: set[str]) -> tuple[str, str]:
    """Return the Python and ABI tags of a wheel whose modules have these ABIs."""
    if "cpython" in abis:
        return target.cell.python.abi_tag.rstrip("dmt"), target.cell.python.abi_tag
    if "abi3" in abis:
        return target.cell.oldest_python.abi_tag.rstrip("dmt"), "abi3"
    return "py3", "none"


def stable_floor(target: Target) -> str | None:
    """Return the oldest framework that the target serves, if it uses the stable ABI alone."""
    floors = [module.stable_abi for module in target.modules if module.uses_framework]
    if not floors or not all(floors):
        return None
    return max((floor for floor in floors if floor), key=lambda v: [*map(int, v.split("."))])


def series(version: str) -> str:
    """Return `2.13` for `2.13.0+cpu`."""
    return ".".join(re.findall(r"\d+", version)[:2])


def variant(target: Target) -> str:
    """Name a build that must never be taken for a release."""
    if target.mode.sanitize:
        return "asan" if target.mode.sanitize == "address" else target.mode.sanitize
    return "debug" if target.mode.debug else ""


def output_folder(target: Target) -> Path:
    # Installers prefer the longer local version, so a debug wheel must not lie beside a release.
    return (
        target.project.dist / variant(target) if target.packaging.portable else target.work / "dist"
    )


def import_name(package: str) -> str:
    return os.path.basename(os.path.normpath(package))


def main_package(project: Project) -> str | None:
    """Return the package that gets `_native.py`."""
    names = (import_name(package) for package in project.settings.package)
    return next((name for name in names if not name.endswith(".py")), None)


def backend_variable(project: Project) -> str | None:
    """Return the variable that tells the project's loader which backend to use."""
    package = main_package(project)
    return package and f"{variable_stem(package)}_BACKEND"


def describe(target: Target) -> list[str]:
    table = target.project.pyproject["project"]
    version = str(target.project.settings.metadata.get("version", table.get("version", "*")))
    return [
        wheel.file_name(version, "any" if wheel.role == "front" else "*")
        for wheel in planned(target)
    ]


def check_distinct(targets: Sequence[Target]) -> None:
    """Refuse targets that would write one file name with different content."""
    owners: dict[str, tuple[Target, dict[str, object]]] = {}
    for target in targets:
        for wheel, name in zip(planned(target), describe(target), strict=True):
            depends = _depends_on(target, wheel)
            first, theirs = owners.setdefault(name, (target, depends))
            differing = [
                axis for axis in {**theirs, **depends} if theirs.get(axis) != depends.get(axis)
            ]
            if differing:
                raise ConfigError(
                    f"targets {first.id} and {target.id} would both write {name}",
                    details=[f"they differ in their {' and '.join(differing)}"],
                    hint="use the `single` layout with its local versions, or the framework's "
                    "stable ABI, or build one of them at a time with `--only`",
                )


def _depends_on(target: Target, wheel: PlannedWheel) -> dict[str, object]:
    if wheel.role == "front":
        return {}
    axes: dict[str, object] = {"backend": target.backend.name, "SDK": target.backend.local_label}
    if wheel.role != "arch":
        framework = target.framework
        exact = framework and (framework.distribution, framework.version, framework.cxx11_abi)
        axes["framework"] = stable_floor(target) or exact
        axes["archs"] = [arch.spellings for arch in target.backend.archs]
    return axes


def _framework_label(target: Target) -> str:
    if target.framework is None:
        return ""
    floor = stable_floor(target)
    return target.framework.name + (
        f"{floor}.stable" if floor else series(target.framework.version)
    )


def _local(*labels: str) -> str:
    return ".".join(re.findall(r"[a-z0-9]+", ".".join(labels).lower()))
