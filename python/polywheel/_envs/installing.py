"""Installs packages into an environment of polywheel's own."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from polywheel._base import files
from polywheel._base.context import Context
from polywheel._envs import packages, venvs
from polywheel._envs.model import Environment, EnvironmentSpec
from polywheel._envs.uv import run_uv

_HINT = "check the requirements in pyproject.toml, and the index settings of pip and uv"
_LAYER_HINT = (
    'with framework = "installed" the framework is never replaced, so every requirement must '
    "accept the installed version"
)
_VERSION = re.compile(r"(\d+!)?\d+(\.\d+)*((a|b|rc)\d+)?(\.post\d+)?(\.dev\d+)?(\+[\w.]+)?")


def install(
    ctx: Context, folder: Path, request: EnvironmentSpec, below: Environment | None
) -> None:
    if not request.requirements:
        return
    site = venvs.site_folder(folder, request.python)
    command = ["pip", "install", "--python", str(folder / "bin" / "python")]
    framework = [
        item for item in request.requirements if packages.framework_of(packages.name_of(item))
    ]
    if request.index and framework and not below:
        what = f"installing {', '.join(framework)} from the backend's index"
        run_uv(ctx, [*command, "--", *framework], what=what, hint=_HINT, index=request.index)
    with _announced(site, below):
        command += _keeping_the_framework(folder, site, framework, below)
        what = f"installing {', '.join(request.requirements)}"
        hint = _LAYER_HINT if below else _HINT
        run_uv(ctx, [*command, "--", *request.requirements], what=what, hint=hint)


def _keeping_the_framework(
    folder: Path, site: Path, requested: list[str], below: Environment | None
) -> list[str]:
    """Return flags under which no requirement replaces the framework, or adds another build."""
    known = packages.versions([site])
    seen = packages.installed([site, *(below.site_dirs if below else ())])
    present = [name for name in seen if packages.framework_of(name)]
    names = [*present, *filter(None, map(packages.name_of, requested))]
    chosen = {packages.framework_of(name): name for name in reversed(names)}
    if "paddle" in chosen:
        # Each build has a name of its own, and all of them own the same files.
        names += ["paddlepaddle", "paddlepaddle-gpu"]
    unwanted = (set(names) - set(chosen.values())) | (set(present) - set(known))
    lists = {
        "constraint": [f"{name}=={known[name]}" for name in present if name in known],
        "override": [f"{name}; sys_platform == 'never'" for name in sorted(unwanted)],
    }
    flags = []
    for option, lines in lists.items():
        if lines:
            files.write(folder / f"{option}.txt", "\n".join(lines))
            # uv splits these options' values at spaces, which a URL does not have.
            flags += [f"--{option}", (folder / f"{option}.txt").as_uri()]
    return flags


def install_exactly(ctx: Context, environment: Environment, wheels: Sequence[Path]) -> None:
    """Install these files and nothing else. uv's cache could serve an older one of that name."""
    alone = ["--no-index", "--no-deps", "--no-cache", "--no-config", "--link-mode=copy"]
    named = [f"{wheel.name.partition('-')[0]} @ {wheel.as_uri()}" for wheel in wheels]
    command = ["pip", "install", *alone, "--reinstall", "--python", str(environment.python), *named]
    run_uv(ctx, command, what=f"installing {', '.join(wheel.name for wheel in wheels)}")


def uninstall(ctx: Context, environment: Environment, names: Sequence[str]) -> None:
    command = ["pip", "uninstall", "--python", str(environment.python), *names]
    run_uv(ctx, command, what=f"uninstalling {', '.join(names)}")


@contextlib.contextmanager
def _announced(site: Path, below: Environment | None) -> Iterator[None]:
    """Let uv see the packages below as installed, since it looks in one folder only.

    Each gets a record that owns no files, so replacing one only hides it. Requirements are left
    out, extras apart: vendors' images often hold packages that disagree with their own metadata.
    """
    marks = []
    for package in packages.installed(below.site_dirs if below else ()).values():
        metadata = _metadata(package.record)
        named = re.search(r"^Version: *(\S+)", metadata, re.MULTILINE)
        version = named[1] if named else package.version
        if not _VERSION.fullmatch(version):
            continue
        extras = re.findall(r"^(?:Provides-Extra:.*|Requires-Dist:.*\bextra *==.*)", metadata, re.M)
        lines = ["Metadata-Version: 2.1", f"Name: {package.name}", f"Version: {version}", *extras]
        record = site / f"{package.name.replace('-', '_')}-{version}.dist-info"
        files.write(record / "METADATA", "\n".join(lines) + "\n")
        files.write(record / "BELOW", "")
        owned = "".join(f"{record.name}/{name},,\n" for name in ("METADATA", "BELOW", "RECORD"))
        files.write(record / "RECORD", owned)
        marks.append(record / "BELOW")
    yield
    for mark in marks:
        if mark.exists():
            files.remove(mark.parent)


def _metadata(record: Path) -> str:
    for path in (record / "METADATA", record / "PKG-INFO", record):
        if path.is_file():
            return path.read_text(errors="replace").partition("\n\n")[0]
    return ""
