"""Editable environments: Python files are links to the sources, beside the last build's."""

from __future__ import annotations

import os
from collections.abc import Callable

from msgspec import Struct
from msgspec.structs import replace

from polywheel._base import files, state
from polywheel._base.context import Context
from polywheel._base.errors import BuildError
from polywheel._envs import environments, packages, pinning, symlink_tree
from polywheel._envs.installing import install_exactly, uninstall
from polywheel._envs.model import Environment
from polywheel._plan.model import Target
from polywheel._plan.wheel_names import import_name
from polywheel._steps import hooks, run_variables, test_environment
from polywheel._steps.step import running
from polywheel._toolchains import exports
from polywheel._wheels import dynamic
from polywheel._wheels.editable import editable_tree


class _Record(Struct, frozen=True):
    """What the environment was made from. Each part is empty while it is being changed."""

    requirements: str = ""
    install: str = ""
    replaces: bool = False
    """--replace was given once, and holds from then on."""


def editable_members(
    ctx: Context, target: Target, starting: Callable[[str], None] | None = None
) -> dict[str, bytes]:
    """Bring the editable tree up to date. Return the files that add it to an environment."""
    project, tree = target.project, target.work / "editable"
    changed = symlink_tree.sync(tree, editable_tree(ctx, target))
    if changed and starting:
        starting(f"files were added, rebuilt or removed ({changed})")
    backend = project.settings.backends.get(target.backend.name)
    overlays = [ctx.expand(folder, project.root) for folder in (backend.overlay if backend else ())]
    own = {import_name(path): ctx.expand(path, project.root) for path in project.settings.package}
    sources = {
        name: [*(folder / name for folder in reversed(overlays)), own.get(name, tree / name)]
        for name in pinning.import_names(os.listdir(tree))
    }
    members = pinning.finder_files(project.name, tree, sources)
    # The plain line is for editors. addsitedir also runs the .pth files that the project ships.
    plain = f"{tree}\n" if str(tree).isascii() and str(tree).isprintable() else ""
    lines = f"import site; site.addsitedir({str(tree)!a})\n{plain}"
    members[pinning.starter_name(project.name)] += lines.encode()
    return members


def develop(ctx: Context, target: Target, replace_conflicts: bool) -> Environment:
    """Make the target's editable environment, or bring it up to date."""
    with running(ctx, "develop", target.id, target.work) as step:
        folder, path = target.work / "env", target.work / "develop.json"
        record = state.load(step.ctx, path, _Record) or _Record()
        record = replace(record, replaces=record.replaces or replace_conflicts)
        wanted = test_environment.test_requirements(step.ctx, target.project, target.cell)
        request = test_environment.request_for(target, (*wanted, *target.backend.requires))
        requirements = state.key_of(environments.key(step.ctx, request), folder)
        if record.requirements != requirements or not (folder / "bin" / "python").exists():
            step.starting("its requirements changed" if record.requirements else "it is new")
            state.save(path, record := _Record(replaces=record.replaces))
            environments.create(step.ctx, folder, request)
            state.save(path, record := replace(record, requirements=requirements))

        environment = environments.described(step.ctx, folder, request)
        _settle_conflicts(step.ctx, target, environment, record.replaces, step.starting)
        members = editable_members(step.ctx, target, step.starting)
        install = state.key_of(members, dynamic.project_table(step.ctx, target.project))
        present = all((environment.site_dirs[0] / name).exists() for name in members)
        if record.install != install or not present:
            step.starting("the project's packages or metadata changed")
            state.save(path, replace(record, install=""))
            _install(step.ctx, target, environment, members)
        state.save(path, replace(record, install=install))
    hooks.call(ctx, replace(target, environment=environment), "after_develop")
    if target.project.settings.hooks:
        editable_members(ctx, target)  # The hook may have added files.
    return environment


def variables(ctx: Context, target: Target, environment: Environment) -> dict[str, str]:
    """Return the variables for a command in the editable environment."""
    given = {**ctx.env, **exports.variables(ctx, target.toolchains), **target.backend.variables}
    return run_variables.variables(ctx, target, environment, given)


def _install(
    ctx: Context, target: Target, environment: Environment, members: dict[str, bytes]
) -> None:
    """Go through a real wheel, so that scripts, entry points and the version all work."""
    from polywheel._wheels import metadata
    from polywheel._wheels.pack import pack

    project = target.project
    dist_info, described = metadata.render(project.root, metadata.project_table(ctx, project))
    described[f"{dist_info}/WHEEL"] = metadata.wheel_file(["py3-none-any"], pure=True)
    folder = files.fresh_folder(target.work / "editable-wheel")
    wheel = folder / f"{dist_info.removesuffix('.dist-info')}-py3-none-any.whl"
    pack(ctx, wheel, {**members, **described}, dist_info)
    site = environment.site_dirs[0]
    # An earlier name's files would stay, and pin the same imports.
    ours = [
        package.name
        for package in packages.installed([site]).values()
        if (site / pinning.starter_name(package.name)).exists()
    ]
    if ours:
        uninstall(ctx, environment, ours)
    install_exactly(ctx, environment, [wheel])


def _settle_conflicts(
    ctx: Context,
    target: Target,
    environment: Environment,
    replaces: bool,
    starting: Callable[[str], None],
) -> None:
    names = {packages.canonical(name) for name in target.project.settings.conflicts}
    names -= {packages.canonical(target.project.name)}
    found = packages.installed(environment.site_dirs) if names else {}
    present = [found[name] for name in sorted(names) if name in found]
    if present and not replaces:
        raise BuildError(
            f"{target.project.name} conflicts with {', '.join(item.name for item in present)}",
            details=[f"{item.name} {item.version} is in {item.record.parent}" for item in present],
            hint="add --replace, which uninstalls it from the editable environment alone",
        )
    inside = [item.name for item in present if item.record.parent == environment.site_dirs[0]]
    if inside:
        starting(f"{', '.join(inside)} must be uninstalled")
        uninstall(ctx, environment, inside)
    for item in present:
        if item.name not in inside:
            ctx.report.note(f"{item.name} stays in {item.record.parent}; this project hides it")
