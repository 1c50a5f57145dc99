"""The test step: installs this run's wheels apart from the sources, and tests them there."""

from __future__ import annotations

import fnmatch
import json
import re
from collections.abc import Mapping

from polywheel._backends import devices
from polywheel._base import process, state
from polywheel._base.context import Context
from polywheel._base.errors import BuildError
from polywheel._envs.model import Environment
from polywheel._envs.pinning import INSIDE
from polywheel._plan.model import Target
from polywheel._plan.wheel_names import import_name, main_package
from polywheel._steps import run_variables, test_environment, testing_command
from polywheel._steps.step import running
from polywheel._wheels.model import Wheel

_NOTHING_COLLECTED = 5
_KINDS = ("failed", "error", "passed", "skipped", "xfailed", "xpassed")


def test(ctx: Context, target: Target, wheels: tuple[Wheel, ...]) -> str:
    """Return the outcome in the summary's words. It says `passed` only of code that really ran."""
    with running(ctx, "test", target.id, target.work) as step:
        arguments = testing_command.selection(target)
        step.starting("the wheels must load" if arguments is None else "tests run every time")
        if arguments is None and target.request.pytest_args:
            unused = " ".join(target.request.pytest_args)
            ctx.report.warn(f"the project has no tests, so nothing takes {unused}")
        step.status = _outcome(step.ctx, target, wheels, arguments)
        return step.status


def _outcome(
    ctx: Context, target: Target, wheels: tuple[Wheel, ...], arguments: list[str] | None
) -> str:
    backend = target.backend
    environment = test_environment.prepare(ctx, target, wheels, ctx.report.note)
    env = testing_command.variables(ctx, target, environment)
    found = 0 if backend.host_only else devices.count(ctx, backend)
    deviceless = backend.needs_device and not backend.host_only and not found

    if deviceless and (driver := _load(ctx, target, environment, env, backend.outside)):
        ctx.report.warn(f"nothing was tested, as this machine has no {driver}")
        return f"built, but neither loaded nor run on a device: {driver} is not installed"
    counts = {} if arguments is None else _pytest(ctx, target, environment, env, arguments, found)
    if deviceless:
        tally = _tally(counts).replace(" passed", " ran on the host")
        return "built and loaded, not run on a device" + (f" ({tally})" if tally else "")
    outcome = _tally(counts)
    if not counts.get("passed"):
        _load(ctx, target, environment, env, ())
        outcome = f"built and loaded, no test ran ({outcome or 'none was found'})"
    if backend.host_only:
        outcome += f" on the host path only: this build has no {backend.name} device code"
    return outcome


def _tally(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{counts[kind]} {kind}" for kind in _KINDS if counts.get(kind))


def _pytest(
    ctx: Context,
    target: Target,
    environment: Environment,
    env: dict[str, str],
    arguments: list[str],
    device_count: int,
) -> dict[str, int]:
    record = testing_command.counts_file(target)
    record.unlink(missing_ok=True)
    argv = testing_command.command(ctx, target, environment.python, arguments, device_count)
    root = target.project.root
    if testing_command.is_interactive(arguments):
        code = process.attach(ctx, argv, cwd=root, env=env)
    else:
        code = process.run(
            ctx, argv, cwd=root, env=env, check=False, on_line=ctx.report.output
        ).code
    counts = state.load(ctx, record, dict[str, int])
    problems = run_variables.show_sanitizer_reports(ctx, target)

    if code == _NOTHING_COLLECTED and counts is not None and not problems:
        asked_for = target.request.pytest_args or target.project.settings.test.paths
        if counts.get("skipped") or not asked_for:
            return counts
        raise BuildError(
            f"no test matches {' '.join(arguments)}",
            hint="check what follows `--`, and tool.polywheel.test.paths",
        )
    # With no counts, something ended pytest before its summary, even if with status 0.
    if code or problems or (counts is None and not target.request.pytest_args):
        failed = counts and (counts.get("failed") or counts.get("error"))
        cause = _tally(counts or {}) if failed else f"pytest {process.describe_exit(code)}"
        raise BuildError(
            f"the tests failed: {cause}{' before it had finished' if counts is None else ''}",
            details=[*problems, f"log: {ctx.log}"],
            hint=f"run one test alone with `nox -s test-{target.backend.name} -- FILE::TEST --pdb`",
        )
    return counts or {}


def _load(
    ctx: Context,
    target: Target,
    environment: Environment,
    env: dict[str, str],
    may_lack: tuple[str, ...],
) -> str | None:
    """Load everything in the wheels. Return the library in `may_lack` that prevents it, if any."""
    project, site = target.project, environment.site_dirs[0]
    packages = [import_name(path).removesuffix(".py") for path in project.settings.package]
    main = main_package(project)
    uses_framework = any(module.uses_framework for module in target.modules)
    framework = [target.framework.name] if target.framework and uses_framework else []
    listing = {
        "packages": [*framework, *packages],
        "loader": main and f"{main}._native",
        "modules": [module.name for module in target.modules if module.abi != "none"],
        "libraries": {
            module.name: str(site.joinpath(*module.name.split(".")[:-1], module.file.name))
            for module in target.modules
            if module.abi == "none"
        },
    }
    argv = [str(environment.python), str(INSIDE / "load_check.py"), json.dumps(listing)]
    done = process.run(ctx, argv, cwd=target.work, env=env, check=False)
    problems = run_variables.show_sanitizer_reports(ctx, target)
    if done.code == 0:
        return None
    for library in re.findall(r"(\S+): cannot open shared object file", done.output):
        if any(fnmatch.fnmatch(library, pattern) for pattern in may_lack):
            return str(library)
    lines = [line for line in done.output.splitlines() if not line.startswith("Traceback (")]
    raise BuildError(
        f"the wheels do not load: Python {process.describe_exit(done.code)}",
        details=[*lines[-12:], *problems, f"log: {ctx.log}"],
        hint="an undefined symbol means a missing source or library, and a missing module one "
        "that is not in `package` or in the dependencies",
    )
