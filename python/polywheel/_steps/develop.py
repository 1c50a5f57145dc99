"""The develop step: an environment in which the project's Python sources are used in place."""

from __future__ import annotations

from msgspec import Struct
from msgspec.structs import replace

from polywheel._base import state
from polywheel._base.context import Context
from polywheel._base.errors import BuildError
from polywheel._base.freshness import Stamp
from polywheel._envs import environments, import_finder, packages
from polywheel._envs.installing import install_exactly, uninstall
from polywheel._envs.model import Environment
from polywheel._plan.model import Target
from polywheel._plan.wheels import with_version
from polywheel._steps import hooks, run_variables
from polywheel._steps.step import Step, running
from polywheel._steps.testing import test_environment
from polywheel._toolchains import exports
from polywheel._wheels.kinds import editable
from polywheel._wheels.metadata import dynamic
from polywheel._wheels.stage.inputs import digests_of

_RECORD = "develop.json"


class _Record(Struct, frozen=True):
    """What is remembered of one editable environment, besides its stamps."""

    replaces: bool = False
    """Whether --replace has ever been given. It then applies to every later run."""
    requirements: str = ""
    """polywheel 0.1.0 had no stamp for the environment, and wrote its cache key here."""


def develop(ctx: Context, target: Target, replace_conflicts: bool) -> Environment:
    """Make the target's editable environment, or bring it up to date.

    `replace_conflicts` is the --replace flag: uninstall what the project's `conflicts` names.
    """
    with running(ctx, "develop", target.id, target.work) as step:
        may_replace = _remember_replace(step.ctx, target, replace_conflicts)
        environment = _update_environment(step, target)
        _resolve_conflicts(step, target, environment, may_replace)
        _update_install(step, target, environment)
    # This hook runs in the editable environment, and not in the build environment.
    hooks.call(ctx, replace(target, environment=environment), "after_develop")
    if target.project.settings.hooks:
        editable.update_tree(ctx, target)  # The hook may have added files.
    return environment


def variables(ctx: Context, target: Target, environment: Environment) -> dict[str, str]:
    """Return the variables for a command in the editable environment."""
    inherited = {**ctx.env, **exports.variables(ctx, target.toolchains), **target.backend.variables}
    return run_variables.variables(ctx, target, environment, inherited)


def _load_record(ctx: Context, target: Target) -> _Record:
    return state.load(ctx, target.work / _RECORD, _Record) or _Record()


def _remember_replace(ctx: Context, target: Target, is_given: bool) -> bool:
    """Say whether --replace is given to this run, or was to an earlier one."""
    record = _load_record(ctx, target)
    if is_given:
        state.save(target.work / _RECORD, replace(record, replaces=True))
    return is_given or record.replaces


def _update_environment(step: Step, target: Target) -> Environment:
    """Create the environment with the tests' requirements, or recreate it if they changed."""
    ctx, folder = step.ctx, target.work / "env"
    for_tests = test_environment.test_requirements(ctx, target.project, target.cell)
    spec = test_environment.environment_spec(target, (*for_tests, *target.backend.requires))
    key = environments.key(ctx, spec)
    digests = digests_of(ctx, target)
    stamp = Stamp(ctx, target.work / "env-stamp.json", digests, {"its requirements": key})

    # Keep an environment that polywheel 0.1.0 made, with any packages that were added by hand.
    record = _load_record(ctx, target)
    if record.requirements:
        if record.requirements == state.key_of(key, folder):
            stamp.record([])
        state.save(target.work / _RECORD, replace(record, requirements=""))

    if stamp.why_stale() or not (folder / "bin" / "python").exists():
        step.starting("its requirements changed" if stamp.last_inputs else "it is new")
        stamp.forget()
        environments.create(ctx, folder, spec)
        stamp.record([])
    return environments.describe(ctx, folder, spec)


def _update_install(step: Step, target: Target, environment: Environment) -> None:
    """Bring the editable tree up to date, and install the wheel that points to it.

    The tree is a folder of symlinks, laid out as the wheel would be: see `editable.update_tree`.
    """
    ctx, site = step.ctx, environment.site_dirs[0]
    site_files = editable.update_tree(ctx, target, step.starting)
    project_table = dynamic.project_table(ctx, target.project)
    inputs = {"the project": state.key_of(site_files, project_table)}
    # The stamp is inside the environment, so recreating the environment deletes it.
    stamp = Stamp(ctx, target.work / "env/install-stamp.json", digests_of(ctx, target), inputs)
    if not stamp.why_stale():
        return

    step.starting("the project's packages or metadata changed")
    stamp.forget()
    target = with_version(ctx, target, str(project_table["version"]))
    wheel = editable.make_wheel(ctx, target, site_files, project_table)
    _uninstall_editables(ctx, environment)
    install_exactly(ctx, environment, [wheel.path])
    stamp.record([site / name for name in site_files])


def _uninstall_editables(ctx: Context, environment: Environment) -> None:
    """Uninstall earlier editable installs. One under an old project name has the same imports."""
    site = environment.site_dirs[0]
    names = []
    for package in packages.installed([site]).values():
        if (site / import_finder.pth_name(package.name)).exists():
            names.append(package.name)
    if names:
        uninstall(ctx, environment, names)


def _resolve_conflicts(
    step: Step, target: Target, environment: Environment, may_replace: bool
) -> None:
    """Refuse, or with --replace uninstall, the installed distributions that `conflicts` names."""
    project = target.project
    names = {packages.canonical(name) for name in project.settings.conflicts}
    names.discard(packages.canonical(project.name))
    if not names:
        return
    installed = packages.installed(environment.site_dirs)
    conflicts = [installed[name] for name in sorted(names) if name in installed]
    if conflicts and not may_replace:
        raise BuildError(
            f"{project.name} conflicts with {', '.join(conflict.name for conflict in conflicts)}",
            details=[
                f"{conflict.name} {conflict.version} is in {conflict.record.parent}"
                for conflict in conflicts
            ],
            hint="add --replace, which uninstalls it from the editable environment alone",
        )

    # Only the first site folder is the editable environment's. The others belong to the user's
    # own environment, which it is layered over.
    removable = [
        conflict.name
        for conflict in conflicts
        if conflict.record.parent == environment.site_dirs[0]
    ]
    if removable:
        step.starting(f"{', '.join(removable)} must be uninstalled")
        uninstall(step.ctx, environment, removable)
    for conflict in conflicts:
        if conflict.name not in removable:
            step.ctx.report.note(
                f"{conflict.name} stays in {conflict.record.parent}; this project hides it"
            )
