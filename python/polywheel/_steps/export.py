"""Makes a bundle: a project's toolchains and Python packages, or all that the store holds."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from polywheel._base.context import Context
from polywheel._config.model import Project
from polywheel._envs import environments, packages
from polywheel._envs.model import Environment
from polywheel._envs.uv import wheelhouse
from polywheel._plan import matrix
from polywheel._plan.options import Options
from polywheel._plan.request import Cell
from polywheel._steps import work_area
from polywheel._steps.fetch import fetch
from polywheel._steps.test_environment import test_requirements
from polywheel._toolchains import bundle, lockfile, pins, select, stored
from polywheel._toolchains.fetch import obtain
from polywheel._toolchains.locking import gathered
from polywheel._toolchains.model import STORE, Pin, Wanted
from polywheel._toolchains.wheelhouse import wheels_of


def export_project(
    ctx: Context, project: Project, options: Options, extra: Sequence[str], path: Path
) -> tuple[list[Pin], list[str]]:
    """Return the pins and the wheels that went in. `extra` names more toolchains."""
    wanted: list[Wanted] = []
    wheels: dict[str, str] = {}
    with work_area.held(ctx, project):
        for request in matrix.requests(ctx, project, options, steps=("fetch",)):
            cell = request.cell
            work_area.claim(project, cell.backend)
            more = [select.named(project, name, cell.backend) for name in extra]
            fetched = fetch(ctx, request)
            environment, toolchains = fetched.environment, fetched.toolchains
            added = obtain(ctx, project, more, ctx.report.note, options.locked)
            toolchains += tuple(toolchain for _, toolchain in added)
            names = tuple(toolchain.name for toolchain in toolchains if toolchain.origin == STORE)
            wanted += [select.named(project, name, cell.backend) for name in names]
            for own in (toolchain for toolchain in toolchains if toolchain.origin != STORE):
                ctx.report.note(f"{own.name} comes from {own.origin}, so the bundle leaves it out")
            for needed in (environment, _for_tests(ctx, project, cell, environment)):
                wheels |= wheels_of(ctx, needed, cell.environment_spec.index)
    pinned = list(dict.fromkeys(gathered(ctx, project, item) for item in wanted))
    paths = {name: stored.download_path(ctx, digest) for name, digest in wheels.items()}
    bundle.write(ctx, path, pinned, paths)
    return pinned, sorted(wheels)


def export_store(ctx: Context, path: Path) -> tuple[list[Pin], list[str]]:
    known = [*lockfile.read(pins.of_bundles(ctx)), *lockfile.read(pins.of_store(ctx))]
    pinned = list({pin.question: pin for pin in known if stored.holds(ctx, pin)}.values())
    carried = {pin.downloads for pin in pinned}
    for entry in filter(None, map(stored.read_entry, sorted(ctx.store.glob("toolchains/*")))):
        if entry.downloads not in carried:
            ctx.report.warn(
                f"the bundle leaves out one {entry.name} ({entry.platform}): a later fetch took "
                "its place in the store's lock, or its download is gone. Export it from its project"
            )
    folder = wheelhouse(ctx)
    wheels = {str(wheel.relative_to(folder)): wheel for wheel in folder.rglob("*.whl")}
    bundle.write(ctx, path, pinned, wheels)
    return pinned, sorted(wheels)


def _for_tests(ctx: Context, project: Project, cell: Cell, build: Environment) -> Environment:
    own = packages.versions(build.site_dirs[:1])
    same = [f"{name}=={own[name]}" for name in own if packages.framework_of(name)]
    request = replace(
        cell.environment_spec, requirements=(*same, *test_requirements(ctx, project, cell))
    )
    return environments.ensure(ctx, request, ctx.report.note)
