"""The fetch step: brings a request's build environment and toolchains, or says what it would."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from polywheel._base.context import Context
from polywheel._base.errors import CommandError, SdkError
from polywheel._envs import environments
from polywheel._envs.model import Environment
from polywheel._plan import tools
from polywheel._plan.request import Request
from polywheel._plan.tools import Fetched
from polywheel._steps.step import Step, running
from polywheel._toolchains.failures import OfflineError
from polywheel._toolchains.fetch import fetch_for_build, find_on_machine
from polywheel._toolchains.model import Toolchain


def fetch(ctx: Context, request: Request) -> Fetched:
    """Download whatever a request needs and this machine lacks."""
    with running(ctx, "fetch", request.cell.id, request.work) as step:
        fetched = _bring_all(step.ctx, request, _Downloader(step, request))
    assert fetched is not None  # A download either succeeds or raises.
    return fetched


def dry_run(ctx: Context, request: Request) -> tuple[Fetched | None, list[str]]:
    """Download nothing. Return what `fetch` would if all is here, and else what it would bring."""
    supplier = _DryRun(ctx, request)
    return _bring_all(ctx, request, supplier), supplier.missing


class _Supplier(Protocol):
    """Brings things for `_bring_all`. None means that something is not on this machine."""

    def environment(self) -> Environment | None: ...

    def toolchains(
        self, environment: Environment | None, sdks: tuple[str, ...]
    ) -> tuple[Toolchain, ...] | None:
        """Return the toolchains that the config asks for, and the catalog entries in `sdks`."""


def _bring_all(ctx: Context, request: Request, supplier: _Supplier) -> Fetched | None:
    """The order of a fetch. Each part decides what the next one must bring."""
    # The environment holds the framework, whose build decides which toolkit fits.
    environment = request.environment or supplier.environment()
    # The project's own toolchains may hold the SDK, which then needs no fetching.
    toolchains = supplier.toolchains(environment, sdks=())
    if environment is None or toolchains is None:
        return None
    sdks = tools.missing_sdks(ctx, request, Fetched(environment, toolchains))
    if sdks:
        toolchains = supplier.toolchains(environment, sdks)
    if toolchains is None:
        return None
    return Fetched(environment, toolchains)


class _DryRun:
    """Supplies only what is already here, and lists the rest."""

    def __init__(self, ctx: Context, request: Request) -> None:
        self._ctx = ctx
        self._request = request
        self.missing: list[str] = []

    def environment(self) -> Environment | None:
        ctx, spec = self._ctx, self._request.cell.environment_spec
        environment = environments.existing(ctx, spec)
        if environment is None and not spec.requirements and not ctx.offline:
            environment = environments.ensure(ctx, spec, ctx.report.detail)  # Nothing to download.
        if environment is None:
            contents = ", ".join(spec.requirements) or "Python"
            self.missing.append(f"a build environment with {contents}")
        return environment

    def toolchains(
        self, environment: Environment | None, sdks: tuple[str, ...]
    ) -> tuple[Toolchain, ...] | None:
        toolchains, missing_names = _look_for_toolchains(
            self._ctx, self._request, environment, sdks
        )
        self.missing += [f"toolchain {name}" for name in missing_names]
        return None if missing_names else toolchains


class _Downloader:
    """Downloads what is missing. Offline, its error names all of it, so that one trip will do."""

    def __init__(self, step: Step, request: Request) -> None:
        self._step = step
        self._ctx = step.ctx
        self._request = request

    def environment(self) -> Environment:
        spec = self._request.cell.environment_spec
        try:
            return environments.ensure(self._ctx, spec, self._step.starting)
        except CommandError as error:
            if self._ctx.offline:
                try:
                    self._download(None, sdks=())
                except OfflineError as more:
                    error.details += ("the store also lacks these toolchains:", *more.details)
            raise

    def toolchains(
        self, environment: Environment | None, sdks: tuple[str, ...]
    ) -> tuple[Toolchain, ...]:
        assert environment is not None
        if sdks:
            return self._download(environment, sdks)
        ctx, request = self._ctx, self._request
        # `fetch` alone must work with no SDK, as on a machine that only prepares a bundle.
        if request.steps != ("fetch",):
            tools.check_sdk_before_downloading(ctx, request, environment)
        try:
            return self._download(environment, sdks=())
        except OfflineError:
            # Ask for the SDK too, which raises an error that names it as well. The search for
            # the SDK may itself fail for want of a missing toolchain.
            toolchains, _ = _look_for_toolchains(ctx, request, environment, sdks=())
            with contextlib.suppress(SdkError):
                sdks = tools.missing_sdks(ctx, request, Fetched(environment, toolchains))
                self._download(environment, sdks)
            raise

    def _download(
        self, environment: Environment | None, sdks: tuple[str, ...]
    ) -> tuple[Toolchain, ...]:
        request = self._request
        specs = tools.wanted_toolchains(self._ctx, request.project, request.cell, sdks)
        return fetch_for_build(
            self._ctx,
            request.project,
            specs,
            on_install=self._step.starting,
            locked=request.locked,
            site_dirs=_site_dirs(environment),
        )


def _look_for_toolchains(
    ctx: Context, request: Request, environment: Environment | None, sdks: tuple[str, ...]
) -> tuple[tuple[Toolchain, ...], list[str]]:
    """Return the wanted toolchains that are on this machine, and the names of the others."""
    toolchains, missing_names = [], []
    for spec in tools.wanted_toolchains(ctx, request.project, request.cell, sdks):
        toolchain = find_on_machine(ctx, request.project, spec, _site_dirs(environment))
        if toolchain:
            toolchains.append(toolchain)
        else:
            missing_names.append(spec.name)
    return tuple(toolchains), missing_names


def _site_dirs(environment: Environment | None) -> Sequence[Path]:
    """Return where to look for a toolchain that is installed as a Python package."""
    return environment.site_dirs if environment else ()
