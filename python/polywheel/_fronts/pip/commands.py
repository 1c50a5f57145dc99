"""The setuptools commands that polywheel takes over."""

from __future__ import annotations

import contextlib
import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.dist_info import dist_info
from setuptools.command.editable_wheel import editable_wheel
from setuptools.command.sdist import sdist

from polywheel._base import files
from polywheel._base.context import Context
from polywheel._config.model import Project
from polywheel._fronts.boundary import boundary, open_project
from polywheel._fronts.pip import request, sources
from polywheel._fronts.pip.fields import with_static_fields
from polywheel._wheels.metadata import pip_dist_info


@contextlib.contextmanager
def _opened(command: Any) -> Iterator[tuple[Context, Project]]:
    with boundary() as ctx:
        ctx, project = open_project(ctx)
        yield ctx, with_static_fields(project, command.distribution)


class DistInfo(dist_info):
    """Answers with the wheel's own metadata, as pip resolves dependencies from this answer."""

    dist_info_dir: str

    def run(self) -> None:
        # The backend expects the egg-info that this leaves beside the result.
        super().run()
        with _opened(self) as (ctx, project):
            chosen = request.for_metadata(ctx, project)
            found = chosen.framework
            framework = (found.name, found.version) if found else None
            _, content = pip_dist_info(ctx, project, chosen.backend, framework)
            theirs = Path(self.dist_info_dir)
            files.remove(theirs)
            for name, data in content.items():
                files.write(theirs.parent / name, data)


class BdistWheel(bdist_wheel):
    def run(self) -> None:
        _make_wheel(self, super().run, editable=False)


class EditableWheel(editable_wheel):
    def run(self) -> None:
        _make_wheel(self, super().run, editable=True)


def _make_wheel(command: Any, run_setuptools: Callable[[], None], *, editable: bool) -> None:
    """Modules, scripts and data that were given to setuptools itself join the wheel."""
    from polywheel._fronts.pip import wheels

    distribution, dist_dir = command.distribution, command.dist_dir
    kinds = ("modules", "scripts", "data_files", "headers")
    with tempfile.TemporaryDirectory(prefix="polywheel-") as scratch:
        with _opened(command) as (ctx, project):
            wheel = wheels.build(ctx, project, Path(scratch), editable=editable)
        if any(getattr(distribution, f"has_{kind}")() for kind in kinds):
            command.dist_dir = Path(scratch, "setuptools")
            run_setuptools()
            (theirs,) = command.dist_dir.glob("*.whl")
            command.dist_dir = dist_dir
            distribution.dist_files.clear()
            with boundary() as ctx:
                wheel = wheels.merged(ctx, wheel, theirs, Path(scratch, "merged"))
        with boundary():
            result = wheels.deliver(wheel, Path(dist_dir))
    distribution.dist_files.append(("bdist_wheel", "any", str(result)))


class Sdist(sdist):
    def make_distribution(self) -> None:
        with _opened(self) as (ctx, project):
            self.filelist.extend(sources.project_files(ctx, project))
            if os.path.exists(self.template):
                self.read_template()
            self.filelist.extend(sources.configured_files(ctx, project))
        # The egg-info lies in a scratch folder, and is no source.
        self.filelist.files[:] = sorted({n for n in self.filelist.files if not os.path.isabs(n)})
        super().make_distribution()

    def make_release_tree(self, base_dir: Any, files: Any) -> None:
        super().make_release_tree(base_dir, files)
        # A wheel adds the framework that it was built against, and its backend's requirements.
        path = Path(base_dir, "PKG-INFO")
        first, _, rest = path.read_bytes().partition(b"\n")
        if b"\ndynamic: requires-dist\n" not in rest.lower():
            path.write_bytes(first + b"\nDynamic: requires-dist\n" + rest)


COMMANDS: dict[str, type] = {
    "dist_info": DistInfo,
    "bdist_wheel": BdistWheel,
    "editable_wheel": EditableWheel,
    "sdist": Sdist,
}
