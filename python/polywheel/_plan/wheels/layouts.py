"""Plans the wheels that hold a project's packages: single, split, editable, and pip's."""

from __future__ import annotations

from msgspec.structs import replace

from polywheel._base.context import Context
from polywheel._config.extensions import runs_plugin_script
from polywheel._config.model import Project
from polywheel._plan.model import PlannedWheel, Target
from polywheel._plan.wheels import naming, requirements


def plan(ctx: Context, target: Target, version: str) -> tuple[PlannedWheel, ...]:
    """Return the wheels of the target's layout. For `split`: the front, backend and arch wheels."""
    if target.mode.editable:
        return (_editable(target, version),)
    if _only_declared_wheels_ship(target):
        return ()

    python, abi = naming.python_tags(target.cell, [module.abi for module in target.modules])
    single = PlannedWheel(
        kind="single",
        distribution=target.project.name,
        base_version=version,
        local=_single_local_version(target),
        python=python,
        abi=abi,
        platform_override=naming.platform_override(ctx, target),
        requires=requirements.of_build(target),
    )
    if target.packaging.promised_metadata:
        return (_with_promised_metadata(target, single),)
    if target.packaging.layout == "split":
        return _split(target, single)
    return (single,)


def has_arch_wheels(project: Project, backend: str, *, has_device_sources: bool) -> bool:
    """Say whether each arch of a backend gets a wheel of its own in the `split` layout."""
    table = project.settings.backends.get(backend)
    if runs_plugin_script(project, backend) or (table and table.device_files is not None):
        return True
    # Extensions always go in the backend wheel. If they hold the device code, arch wheels would
    # be empty.
    return not has_device_sources


def _only_declared_wheels_ship(target: Target) -> bool:
    """Say whether the project ships only declared wheels, so that the layout's would be empty."""
    settings = target.project.settings
    if settings.package or not (settings.wheels and target.packaging.declared_wheels):
        return False
    # Only extensions are left to ship. Declared wheels take that over if any of them names one.
    return not settings.extensions or any(table.extensions for table in settings.wheels.values())


def _editable(target: Target, version: str) -> PlannedWheel:
    """Plan the pure wheel that points an environment at the editable tree."""
    wheel = PlannedWheel(
        kind="editable", distribution=target.project.name, base_version=version, platform="any"
    )
    if target.packaging.promised_metadata:
        # setuptools marks its own editable wheels with this build tag.
        return replace(_with_promised_metadata(target, wheel), build_tag="0.editable")
    return wheel


def _with_promised_metadata(target: Target, wheel: PlannedWheel) -> PlannedWheel:
    """Give a wheel the name, version and requirements that the installer was told."""
    project, framework = target.project, requirements.framework_release(target)
    return replace(
        wheel,
        distribution=project.pyproject["project"]["name"],
        local="",
        requires=requirements.promised(project, target.backend.name, framework),
    )


def _split(target: Target, single: PlannedWheel) -> tuple[PlannedWheel, ...]:
    """Divide what would be one wheel into a front wheel, a backend wheel and arch wheels."""
    project, backend = target.project, target.backend
    front = PlannedWheel(
        kind="front",
        distribution=project.name,
        base_version=single.base_version,
        local=naming.local_version(target),
    )
    backend_wheel = replace(
        single,
        kind="backend",
        distribution=f"{project.name}-{backend.wheel_suffix}",
        local=front.local,
        requires=(front.pin, *single.requires),
    )
    wheels = [front, backend_wheel]
    if has_arch_wheels(project, backend.name, has_device_sources=target.has_device_sources):
        for arch in backend.archs:
            arch_wheel = replace(
                front,
                kind="arch",
                distribution=f"{backend_wheel.distribution}-{arch.tag}",
                platform_override=single.platform_override,
                requires=(backend_wheel.pin,),
                arch=arch,
            )
            wheels.append(arch_wheel)
    return tuple(wheels)


def _single_local_version(target: Target) -> str:
    """Return the local version that tells one target's `single` wheel from another's."""
    if target.project.settings.local_version:
        return naming.local_version(target, target.backend.local_label, _framework_label(target))
    if target.backend.host_only:  # Marked even when `local-version` is off.
        return naming.local_version(target, "host")
    return naming.local_version(target)


def _framework_label(target: Target) -> str:
    """Return `torch2.13`, or `torch2.10.stable` for a build that keeps to the stable ABI."""
    framework = target.framework
    if framework is None:
        return ""
    if target.stable_floor:
        return f"{framework.name}{target.stable_floor}.stable"
    return framework.name + naming.series(framework.version)
