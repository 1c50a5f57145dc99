"""Learns an installed framework's facts once, so that a rebuild never imports it."""

from __future__ import annotations

import os
import re
from pathlib import Path

from msgspec import Struct

from polywheel._base import state
from polywheel._base.context import Context
from polywheel._base.errors import ConfigError, SdkError
from polywheel._envs import packages
from polywheel._envs.model import Environment, Interpreter
from polywheel._frameworks import asking, headers, installed
from polywheel._frameworks.kinds import KINDS, Kind
from polywheel._frameworks.model import Framework

_WORDS = {">=": "ge", ">": "gt", "<=": "le", "<": "lt", "!=": "ne"}
_FIND = "import importlib.util; answer = importlib.util.find_spec(given).origin"


class _Facts(Struct, frozen=True):
    version: str
    flavour: str
    flavour_version: str | None
    cxx11_abi: bool
    cxx_standard: int
    defines: list[str]


def label(ctx: Context, request: str, python: Interpreter) -> str:
    """Return `torch2.13`, as in a target's id. A range gives `torch.ge2.10`."""
    name = installed.requested(request)
    if name is None:
        name, package = installed.locate(python.site_dirs, request, python.executable)
        return name + ".".join(package.version.split(".")[:2])
    pinned = re.search(r"(?:==|~=|@.*/\w+-)\s*(\d+(?:\.\d+)?)", request)
    if pinned:
        return name + pinned[1]
    bounds = re.findall(r"(>=|<=|!=|>|<)\s*([\d.]*\d)", request.partition(";")[0])
    return name + "".join(f".{_WORDS[sign]}{version}" for sign, version in bounds)


def probe(ctx: Context, environment: Environment, request: str) -> Framework:
    name, package = installed.locate(environment.site_dirs, request, environment.python)
    if request != installed.INSTALLED:
        _check_version(ctx, environment, package, request)
    kind = KINDS[name]
    root = _root(ctx, environment, name, package)
    release = (root / kind.VERSION_FILE).read_text(errors="replace")
    build = (release, _libraries(root, kind))

    def import_it() -> _Facts:
        hint = f"`{environment.python} -c 'import {name}'` must work first"
        return _Facts(**asking.ask(ctx, environment, kind.PROBE, what=f"import {name}", hint=hint))

    facts = state.cached_probe(ctx, _Facts, (kind.PROBE, build), (), import_it)
    copy = headers.stored(ctx, name, _header_folders(name, root), build)
    cxx11_abi = _cxx11_abi(ctx, name, facts)
    return Framework(
        name=name,
        distribution=package.name,
        version=facts.version,
        flavour=facts.flavour,
        flavour_version=facts.flavour_version,
        cxx11_abi=cxx11_abi,
        cxx_standard=facts.cxx_standard,
        root=root,
        include_dirs=tuple(str(copy / sub) for sub in kind.INCLUDE_DIRS if (copy / sub).is_dir()),
        library_dirs=tuple(str(root / folder) for folder in kind.LIBRARY_DIRS),
        identity=state.key_of(copy.name, release, cxx11_abi),
        defines=tuple(facts.defines),
    )


def _check_version(
    ctx: Context, environment: Environment, package: packages.Installed, request: str
) -> None:
    def accepts() -> bool:
        from packaging.requirements import InvalidRequirement, Requirement

        try:
            return Requirement(request).specifier.contains(package.version, prereleases=True)
        except InvalidRequirement as error:
            raise ConfigError(
                f"framework {request!r} is not a valid requirement",
                hint='write it as pip would take it, such as "torch==2.13.0"',
            ) from error

    if not state.cached_probe(ctx, bool, ("accepts", request, package.version), (), accepts):
        raise SdkError(
            f"{environment.python} has {package.name} {package.version}, but the project needs "
            f"{request}",
            hint=f'install {request!r} there, or set framework = "installed" to take any version',
        )


def _root(ctx: Context, environment: Environment, name: str, package: packages.Installed) -> Path:
    root = package.record.parent / name
    if not (root / KINDS[name].VERSION_FILE).is_file():
        # An editable install of the framework keeps its files in a source tree.
        def find() -> str:
            what, hint = f"looking for {name}", f"reinstall {package.name}"
            return str(asking.ask(ctx, environment, _FIND, name, what=what, hint=hint))

        root = Path(state.cached_probe(ctx, str, (_FIND, name), [package.record], find)).parent
    if not (root / KINDS[name].VERSION_FILE).is_file():
        raise SdkError(
            f"{package.name} is listed in {package.record.parent}, but its files are missing",
            hint=f"reinstall {package.name}",
        )
    return root


def _libraries(root: Path, kind: Kind) -> list[tuple[str, int, int]]:
    """Sizes and times, but not ctime, which changes whenever uv links a file into another place."""
    found = []
    for folder in filter(os.path.isdir, (root / name for name in kind.LIBRARY_DIRS)):
        with os.scandir(folder) as listing:
            for entry in listing:
                if ".so" in entry.name and entry.is_file():
                    found.append((entry.name, entry.stat().st_size, entry.stat().st_mtime_ns))
    return sorted(found)


def _header_folders(name: str, root: Path) -> dict[str, Path]:
    include = root / "include"
    if not include.is_dir():
        raise SdkError(
            f"{name} at {root} has no include folder",
            hint="install a build that ships its headers; some images strip them",
        )
    folders = {"": include}
    # conda's and Debian's builds leave these to packages of their own, beside the interpreter.
    for library in ("pybind11", "fmt") if name == "torch" else ():
        places = [root.parent / library / "include", *(up / "include" for up in root.parents[3:4])]
        found = next((place for place in (include, *places) if (place / library).is_dir()), include)
        if found != include:
            folders[library] = found / library
    return folders


def _cxx11_abi(ctx: Context, name: str, facts: _Facts) -> bool:
    forced = ctx.switch("ENABLE_CXX11_ABI")
    if forced is None:
        return facts.cxx11_abi
    if forced != facts.cxx11_abi:
        ctx.report.warn(
            f"ENABLE_CXX11_ABI={forced:d}, but {name} {facts.version} was built with "
            f"{facts.cxx11_abi:d}; code that passes C++ strings to it will not load"
        )
    return forced
