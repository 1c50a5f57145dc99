"""Makes the one wheel that pip asked for."""

from __future__ import annotations

import shutil
import zipfile
from pathlib import Path

from polywheel._base import files
from polywheel._base.context import Context
from polywheel._base.errors import ConfigError
from polywheel._config.model import Project
from polywheel._fronts.pip import request
from polywheel._fronts.pip.isolation import reaching
from polywheel._plan.model import Target
from polywheel._steps import hooks, pipeline
from polywheel._steps.develop import editable_members
from polywheel._steps.wheel import wheel
from polywheel._wheels import metadata
from polywheel._wheels.pack import pack


def build(ctx: Context, project: Project, folder: Path, *, editable: bool) -> Path:
    """Return a wheel in `folder`, where no other run can replace it."""
    choice = request.for_build(ctx, project)
    with reaching(ctx, choice.copies) as ctx:
        pip_request = request.request_for(ctx, project, choice, editable=editable)
        with pipeline.compiled(ctx, pip_request) as target:
            if editable:
                return _editable(ctx, target, folder)
            made = wheel(ctx, target)
            if not made:
                raise ConfigError(
                    "[tool.polywheel] has no package, extension or plugin for pip to install",
                    hint="declared wheels are built by `polywheel wheel`; install them from dist/",
                )
            return deliver(made[0].path, folder)


def _editable(ctx: Context, target: Target, folder: Path) -> Path:
    framework = target.framework
    pin = (framework.distribution, framework.version) if framework else None
    dist_info, described = metadata.pip_dist_info(ctx, target.project, target.backend.name, pin)
    described[f"{dist_info}/WHEEL"] = metadata.wheel_file(["py3-none-any"], pure=True)
    path = folder / f"{dist_info.removesuffix('.dist-info')}-0.editable-py3-none-any.whl"
    pack(ctx, path, editable_members(ctx, target) | described, dist_info)
    hooks.call(ctx, target, "after_develop")
    return path


def merged(ctx: Context, ours: Path, theirs: Path, folder: Path) -> Path:
    """Return our wheel with the files of setuptools' added. Ours win, and so does our metadata."""
    members: dict[str, Path | bytes] = {**_unpacked(theirs, folder / "theirs")}
    tagged = {name: members[name] for name in members if name.endswith(".dist-info/WHEEL")}
    members = {name: file for name, file in members.items() if ".dist-info/" not in name}
    members |= _unpacked(ours, folder / "ours")
    (record,) = (name for name in members if name.endswith(".dist-info/RECORD"))
    dist_info = record.partition("/")[0]
    del members[record]
    name = ours.name
    if not theirs.name.endswith("-any.whl"):
        # setuptools compiled something that the audit has not seen, so its narrower tags hold.
        name = "-".join([*name.split("-")[:2], *theirs.name.split("-")[2:]])
        (members[f"{dist_info}/WHEEL"],) = tagged.values()
    pack(ctx, folder / name, members, dist_info)
    return folder / name


def _unpacked(path: Path, folder: Path) -> dict[str, Path]:
    members = {}
    with zipfile.ZipFile(path) as archive:
        for entry in archive.infolist():
            if not entry.is_dir():
                file = members[entry.filename] = Path(archive.extract(entry, folder))
                file.chmod(0o755 if entry.external_attr >> 16 & 0o100 else 0o644)
    return members


def deliver(path: Path, folder: Path) -> Path:
    with files.replacing(folder / path.name) as scratch:
        shutil.copyfile(path, scratch)
    return folder / path.name
