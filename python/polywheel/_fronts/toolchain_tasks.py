"""The tasks `fetch`, `fetch-llvm`, `env` and `lock`. Their answers go to standard output."""

from __future__ import annotations

from typing import TYPE_CHECKING

from invoke.context import Context as InvokeContext
from invoke.tasks import task

from polywheel._base.errors import ConfigError
from polywheel._fronts import arguments
from polywheel._fronts.boundary import boundary, optional_project
from polywheel._fronts.optional_positional import OptionalPositionalTask
from polywheel._fronts.runner import run_step

if TYPE_CHECKING:
    from polywheel._base.context import Context
    from polywheel._config.model import Project
    from polywheel._toolchains.model import Wanted

_HELP = {
    "backend": "The backend. It may be left out where the project has only one.",
    "platform": "Fetch for another machine: `linux-x86_64` or `linux-aarch64`.",
    "locked": arguments.HELP["locked"],
    "verbose": arguments.HELP["verbose"],
}


def _fetch(
    _: InvokeContext,
    name: str = "",
    backend: list[str] | None = None,
    python: list[str] | None = None,
    framework: list[str] | None = None,
    arch: list[str] | None = None,
    only: list[str] | None = None,
    shard: str | None = None,
    platform: str | None = None,
    locked: bool = False,
    verbose: bool = False,
) -> None:
    """Fetch what a build needs. With a NAME, fetch that toolchain and print its path."""
    if not name and not platform:
        flags = {key: value for key, value in locals().items() if key in arguments.HELP}
        return run_step("fetch", **flags)
    with boundary(verbose) as ctx:
        from polywheel._toolchains import select

        ctx, project = optional_project(ctx)
        machine = _machine(platform)
        if name:
            chosen = _backends(ctx, project, backend) or [""]
            wanted = [select.named(project, name, item, machine) for item in chosen]
        else:
            chosen = _backends(ctx, project, backend) or [_backend(ctx, project, None)]
            wanted = [w for item in chosen for w in select.needed(ctx, project, item, (), machine)]
        _print_roots(ctx, project, wanted, locked)


fetch = OptionalPositionalTask(
    _fetch,
    name="fetch",
    help={
        "name": "A toolchain of the catalog or the project.",
        "platform": _HELP["platform"],
        **{
            key: arguments.HELP[key]
            for key in ("backend", "python", "framework", "arch", "only", "shard", "locked")
        },
    },
    iterable=["backend", "python", "framework", "arch", "only"],
    auto_shortflags=False,
)


@task(help=dict(_HELP), auto_shortflags=False)
def fetch_llvm(
    _: InvokeContext,
    backend: str | None = None,
    platform: str | None = None,
    locked: bool = False,
    verbose: bool = False,
) -> None:
    """Fetch a backend's LLVM and print its path. No project is needed."""
    with boundary(verbose) as ctx:
        from polywheel._toolchains import select

        ctx, project = optional_project(ctx)
        wanted = select.llvm(project, _backend(ctx, project, backend), _machine(platform))
        _print_roots(ctx, project, [wanted], locked)


@task(help={**_HELP, "json": "Print one JSON object of names and values."}, auto_shortflags=False)
def env(
    _: InvokeContext,
    backend: str | None = None,
    platform: str | None = None,
    json: bool = False,
    locked: bool = False,
    verbose: bool = False,
) -> None:
    """Print the variables of a backend's toolchains, for `eval`. It fetches what is missing."""
    with boundary(verbose) as ctx:
        import shlex
        from json import dumps

        from polywheel._toolchains import exports, pins, select
        from polywheel._toolchains.fetch import obtain, present
        from polywheel._toolchains.model import STORE

        ctx, project = optional_project(ctx)
        name, machine = _backend(ctx, project, backend), _machine(platform)
        wanted = select.needed(ctx, project, name, (), machine)
        toolchains = [found for _, found in obtain(ctx, project, wanted, ctx.report.note, locked)]
        for item in select.spare(ctx, project, name, machine):
            spare = present(ctx, project, item)
            if spare and locked and spare.origin == STORE:
                pins.answer(ctx, project, pins.asked(item), locked)  # Refuses what is not pinned.
            toolchains += [spare] if spare else []
        variables = exports.variables(ctx, toolchains)
        if json:
            print(dumps(variables, indent=2, sort_keys=True))
            return
        if not variables:
            ctx.report.note(f"no toolchain of {name} exports a variable")
        for key, text in sorted(variables.items()):
            print(f"export {key}={shlex.quote(text)}")


def _lock(
    _: InvokeContext,
    name: str = "",
    backend: list[str] | None = None,
    platform: list[str] | None = None,
    update: bool = False,
    verbose: bool = False,
) -> None:
    """Pin the project's toolchains in polywheel.lock, or only NAME, and drop stale pins."""
    with boundary(verbose) as ctx:
        from polywheel._toolchains import locking, pins, select

        ctx, project = optional_project(ctx)
        backends = _backends(ctx, project, backend)
        wanted: list[Wanted] = []
        for machine in map(_machine, platform or [""]):
            if name:
                wanted += [select.named(project, name, b, machine) for b in backends or [""]]
            elif project:
                for item in backends or project.settings.backends:
                    wanted += select.declared(ctx, project, item, machine)
                extra = ["clang"] * (project.settings.compiler == "clang")
                wanted += [select.named(project, item, "", machine) for item in extra]
            else:
                raise ConfigError("there is no project here", hint="name a toolchain to pin")
        for line in locking.update(ctx, project, wanted, afresh=update):
            print(line)
        print(f"{pins.in_force(ctx, project)} is up to date")


lock = OptionalPositionalTask(
    _lock,
    name="lock",
    help={
        "name": "A toolchain of the catalog or the project.",
        "backend": arguments.HELP["backend"],
        "platform": "Pin for this machine or another. May be repeated.",
        "update": "Ask the sources again, and accept what they serve today.",
    },
    iterable=["backend", "platform"],
    auto_shortflags=False,
)


def _backend(ctx: Context, project: Project | None, given: str | None) -> str:
    from polywheel._backends.definitions import table_of

    if given:
        table_of(ctx, project, given.strip().lower())  # Refuses a name that nothing knows.
        return given.strip().lower()
    if project and len(project.settings.backends) == 1:
        return next(iter(project.settings.backends))
    raise ConfigError("no backend was named", hint="add a flag such as `--backend cpu`")


def _backends(ctx: Context, project: Project | None, given: list[str] | None) -> list[str]:
    return [_backend(ctx, project, name) for name in arguments.options(backend=given).backends]


def _machine(platform: str | None) -> str:
    from polywheel._toolchains import platforms

    return platforms.named(platform, "--platform") if platform else platforms.host()


def _print_roots(ctx: Context, project: Project | None, wanted: list[Wanted], locked: bool) -> None:
    from msgspec.structs import replace

    from polywheel._toolchains.fetch import obtain
    from polywheel._toolchains.model import STORE

    # Asked for by name, an optional toolchain that cannot be fetched is a failure.
    required = [replace(item, table=replace(item.table, optional=False)) for item in wanted]
    started: list[str] = []

    def starting(reason: str) -> None:
        started.append(reason)
        ctx.report.note(reason)

    for item, toolchain in obtain(ctx, project, required, starting, locked):
        if toolchain.origin != STORE:
            ctx.report.note(f"{item.name} comes from {toolchain.origin}, so nothing is fetched")
        elif not started and item.source and item.source.note:
            ctx.report.note(f"{item.name}: {item.source.note}")
        print(toolchain.root)


TASKS = [fetch, fetch_llvm, env, lock]
