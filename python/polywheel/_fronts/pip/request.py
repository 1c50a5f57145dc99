"""Decides the one backend and the one framework of a build for pip."""

from __future__ import annotations

from msgspec import Struct
from msgspec.structs import replace

from polywheel._backends.choice import choose_backend
from polywheel._base.context import Context
from polywheel._base.errors import ConfigError, SdkError
from polywheel._base.events import Reporter
from polywheel._config.backend_tables import BackendTable
from polywheel._config.model import Project
from polywheel._envs.packages import Installed, anchored, name_of
from polywheel._frameworks.installed import INSTALLED, requested
from polywheel._fronts.pip.isolation import Copies, admits, check_same, copies_of
from polywheel._plan.matrix import NO_BACKEND


class Request(Struct, frozen=True):
    backend: str
    configured: tuple[str, ...]
    """The frameworks that the config names for this backend."""
    copies: Copies

    @property
    def framework(self) -> Installed | None:
        return self.copies.visible or self.copies.hidden


def for_build(ctx: Context, project: Project) -> Request:
    """Announce the choice. The user's framework wins over the config's, since it is what runs."""
    request = _request(ctx, project, choose_backend(ctx, project))
    if not request.configured:
        return request
    check_same(request.copies)
    found, first = request.framework, request.configured[0]
    if found is None:
        wanted = "torch or Paddle" if first == INSTALLED else first
        raise SdkError(
            f"this build needs {wanted}, which its environment does not have",
            hint="install it with polywheel and setuptools, then pass --no-build-isolation "
            "(--no-isolation to `python -m build`); POLYWHEEL_BACKEND=none builds nothing native",
        )
    if not admits(_dependencies(project), found):
        raise SdkError(
            f"this environment has {found.name} {found.version}, which project.dependencies "
            "rules out, so the result could not run with it",
            hint=f"install a release of {found.name} that the project allows, then build again",
        )
    ctx.report.note(f"building against {found.name} {found.version} in {found.record.parent}")
    if not any(admits([one], found) for one in request.configured):
        ctx.report.warn(
            f"the project names {' and '.join(request.configured)}, "
            f"so it may be untested with {found.name} {found.version}"
        )
    return request


def for_metadata(ctx: Context, project: Project) -> Request:
    """Choose as the build will. Where the build will stop for want of an SDK, this does not."""
    try:
        backend = choose_backend(ctx.changed(report=Reporter()), project)
    except SdkError as error:
        ctx.report.warn(f"{error.message}; the metadata leaves out what a backend would add")
        backend = None
    return _request(ctx, project, backend)


def build_requirements(ctx: Context, project: Project) -> list[str]:
    """Return what an isolated build must install. A framework that is at hand is not among it."""
    request = for_metadata(ctx, project)
    table = project.settings.backends.get(request.backend, BackendTable())
    framework = [] if request.framework else [one for one in request.configured if one != INSTALLED]
    tools = (*project.settings.build_requires, *table.build_requires)
    for tool in tools:
        if name_of(tool) is None:
            raise ConfigError(
                f"build-requires has {tool}, and pip takes no build requirement without a name",
                hint=f'write it as "NAME @ {tool}"',
            )
    return [*framework[:1], *(anchored(tool, project.root) for tool in tools)]


def _request(ctx: Context, project: Project, backend: str | None) -> Request:
    own = project.settings.backends.get(backend or "", BackendTable()).framework
    configured = () if backend is None else project.settings.framework if own is None else own
    found = [copies_of(ctx, name) for name in dict.fromkeys(map(requested, configured))]
    present = (copies for copies in found if copies.visible or copies.hidden)
    copies = next(present, Copies(None, None))
    if copies.hidden and not admits(_dependencies(project), copies.hidden):
        copies = replace(copies, hidden=None)  # pip is about to replace it.
    return Request(backend or NO_BACKEND, configured, copies)


def _dependencies(project: Project) -> list[str]:
    return list(project.pyproject["project"].get("dependencies", ()))
