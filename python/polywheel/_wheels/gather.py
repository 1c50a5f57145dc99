"""Lists what a target ships. It opens no file, so a build with no change can afford it."""

from __future__ import annotations

import posixpath
import re
from pathlib import Path

from polywheel._base import globs
from polywheel._base.context import Context
from polywheel._base.errors import BuildError, ConfigError
from polywheel._plan.model import Module, Target
from polywheel._plan.wheel_names import arch_wheels, import_name, main_package
from polywheel._wheels import extra_files, packages
from polywheel._wheels.tree import BACKEND, Entry, Tree

_LINKED_IN = re.compile(r"\.[ao]$")
_LOADABLE = re.compile(r"\.so(\.\d+)*$")


def gather(ctx: Context, target: Target) -> Tree:
    project = target.project
    tree = Tree(main_package(project), target.backend.name, target.packaging.layout == "split")
    if tree.split and tree.package is None:
        raise ConfigError(
            "the `split` layout needs a package to hold its loader",
            hint="set tool.polywheel.package, or use the `single` layout",
        )
    packages.add_packages(ctx, project, tree)
    table = project.settings.backends.get(tree.backend)
    for overlay in table.overlay if table else ():
        packages.add_overlay(ctx, project, tree, overlay)
    extra_files.add_extra_files(ctx, target, tree)
    extra_files.add_device_files(ctx, target, tree)
    if target.plugin_runs:
        _add_plugin_outputs(target, tree)
    for module in target.modules:
        entry = Entry(module.file, BACKEND, f"extension {module.name}", "module")
        tree.add(module_path(module), entry, move=True)
        if "." in module.name and not project.settings.package:
            tree.warnings.append(
                f"{module.name} ships with no Python code, as `package` is not set"
            )
    for library in target.kernel_libraries:
        owner = library.arch.name if library.arch else BACKEND
        entry = Entry(library.file, owner, "the plugin's archives", "kernels")
        tree.add(f"{tree.package}/{library.file.name}", entry, move=True)

    if not tree.entries:
        raise ConfigError(
            f"there is nothing to put in a wheel for backend {tree.backend}",
            hint="set tool.polywheel.package, or add an extension",
        )
    owners = {entry.owner for entry in tree.entries.values()}
    if empty := [arch.name for arch in arch_wheels(target) if arch.name not in owners]:
        raise BuildError(
            f"the device wheel for {' and '.join(empty)} would be empty",
            hint="a device wheel holds the plugin's kernels or `device-files`; "
            "add either, or use the `single` layout",
        )
    return tree


def module_path(module: Module) -> str:
    return posixpath.join(*module.name.split(".")[:-1], module.file.name)


def _add_plugin_outputs(target: Target, tree: Tree) -> None:
    """Ship what can be loaded, and everything else too when the script is the whole build."""
    settings = target.project.settings
    tops = {import_name(package) for package in settings.package}
    placed = {entry.source for entry in tree.entries.values()}
    for run in target.plugin_runs:
        owner = run.archs[0].name if tree.split and run.archs else BACKEND
        for output in run.outputs:
            found = [output / name for name in globs.walk(output)] if output.is_dir() else [output]
            for file in found:
                name = file.relative_to(run.out).as_posix()
                if file in placed or _LINKED_IN.search(name) or packages.is_litter(name):
                    continue
                if not settings.extensions or _LOADABLE.search(name):
                    at_root = tree.package is None or Path(name).parts[0] in tops
                    path = name if at_root else f"{tree.package}/{name}"
                    tree.add(path, Entry(file, owner, "the plugin", "plugin"), move=True)
