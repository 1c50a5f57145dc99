"""Loads a package's native code. With the modules that it imports, this becomes `_native.py`."""

from __future__ import annotations

import os
import sys
from importlib import machinery

from polywheel._runtime.choice import choose, folder_of
from polywheel._runtime.compatibility import check_framework

TYPE_CHECKING = False
if TYPE_CHECKING:
    import ctypes
    from typing import Any

__all__ = ["device_dir", "info", "library", "load", "path"]

_PROJECT: dict[str, Any] = {}
"""The generated file ends by filling this in."""
_LOADED: dict[str, Any] = {}
_SITE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))


def load() -> None:
    """Check the framework, pick a backend and an arch, and make the extensions importable.

    A process loads one backend and one arch, so a second call does nothing.
    """
    if _LOADED:
        return
    build, arch = choose(_PROJECT, _installed_builds())
    framework = build["framework"] and check_framework(_PROJECT["name"], build["framework"])
    own = arch if build["arch_wheels"] else ""
    for name in build["preload"].get(own, ()):
        _open(build, name)
    for name in build["register"]:
        _open(build, build["libraries"][name])
    modules = {**build["modules"].get("", {}), **build["modules"].get(own, {})}
    _LOADED.update(build, arch=arch, running=framework, modules=modules)
    if modules or build["absent"]:
        sys.meta_path.insert(0, _Finder())  # type: ignore[arg-type]


def info() -> dict[str, Any]:
    """Say what was loaded: `backend`, `arch`, `device`, `framework`, `built_for`, `features`.

    A build that has no device code, because its SDK was absent, also has `host`.
    """
    load()
    built = _LOADED["framework"]
    facts = {
        "backend": _LOADED["backend"],
        "arch": _LOADED["arch"],
        "device": _LOADED["device"],
        "framework": _LOADED["running"],
        "built_for": built and built["requirement"],
        "features": list(_LOADED["features"]),
    }
    return {**facts, "arch": "host", "host": True} if _LOADED["host"] else facts


def library(name: str) -> ctypes.CDLL:
    """Load an extension that Python does not import (`abi = "none"`), by its dotted name."""
    load()
    if name not in _LOADED["libraries"]:
        known = ", ".join(_LOADED["libraries"]) or "none"
        unknown = f"{_PROJECT['name']} has no library named {name}; it has {known}"
        raise ModuleNotFoundError(_LOADED["absent"].get(name, unknown))
    return _open(_LOADED, _LOADED["libraries"][name])


def path(name: str) -> str:
    """Return the file or folder with this path in the package, whichever wheel brought it."""
    load()
    folder = os.path.join(_LOADED["site"], _LOADED["folder"])
    places = [os.path.join(folder, folder_of(_LOADED["arch"]))] if _LOADED["arch"] else []
    for place in (*places, folder, os.path.join(_SITE, _PROJECT["package"])):
        if os.path.exists(os.path.join(place, name)):
            return os.path.join(place, name)
    raise FileNotFoundError(f"{_PROJECT['name']} has no {name} for backend {_LOADED['backend']}")


def device_dir() -> str:
    """Return the folder that holds the loaded arch's `device-files`."""
    load()
    if _LOADED["archs"] and not _LOADED["arch"]:
        raise FileNotFoundError(
            f"{_PROJECT['name']} sees no device to choose an arch by; "
            f"set {_PROJECT['prefix']}_ARCH to one of {', '.join(_LOADED['archs'])}"
        )
    folder = _LOADED["device_dir"].replace("{arch}", folder_of(_LOADED["arch"] or ""))
    return os.path.normpath(os.path.join(str(_LOADED["site"]), str(folder)))


def _installed_builds() -> list[dict[str, Any]]:
    if not _PROJECT["split"]:
        return [{**_PROJECT["build"], "site": _SITE, "installed": _PROJECT["build"]["archs"]}]
    # Some systems keep pure and compiled wheels in different folders, such as lib and lib64.
    for site in (_SITE, *sys.path):
        folder = os.path.join(site, _PROJECT["package"], "_backends")
        names = sorted(os.listdir(folder)) if os.path.isdir(folder) else []
        records = [os.path.join(folder, name, "_build.py") for name in names]
        builds = [_read_build(site, record) for record in records if os.path.isfile(record)]
        if builds:
            return builds
    return []


def _read_build(site: str, record: str) -> dict[str, Any]:
    names: dict[str, Any] = {}
    exec(machinery.SourceFileLoader("_build", record).get_code("_build") or "", names)
    build: dict[str, Any] = {**names["BUILD"], "site": os.path.abspath(site), "installed": {}}
    _check_version(*build["wheel"])
    for arch, ptx in build["archs"].items():
        if build["arch_wheels"]:
            marker = os.path.join(os.path.dirname(record), folder_of(arch), "WHEEL.txt")
            if not os.path.isfile(marker):
                continue
            with open(marker) as file:
                _check_version(*file.read().split())
        build["installed"][arch] = ptx
    return build


def _check_version(wheel: str, version: str) -> None:
    if version != _PROJECT["version"]:
        raise ImportError(
            f"{_PROJECT['name']} is at {_PROJECT['version']}, but {wheel} is at {version}\n"
            f'  fix: pip install "{wheel}=={_PROJECT["version"]}", or uninstall it'
        )


def _open(build: dict[str, Any], name: str) -> ctypes.CDLL:
    import ctypes

    try:
        return ctypes.CDLL(os.path.join(build["site"], name))
    except OSError as error:
        raise ImportError(
            f"{_PROJECT['name']} could not load its {build['backend']} backend: {error}\n"
            "  a library that is not in the wheel, such as a driver's, must be installed "
            "or on LD_LIBRARY_PATH"
        ) from error


class _Finder:
    """Finds the modules in the loaded backend's folder, and explains those that were not built."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> object:
        if name in _LOADED["absent"]:
            if sys._getframe(2).f_globals.get("__name__") == "importlib.util":
                return None  # The caller only asks whether it exists.
            # With a `name`, `from package import module` would replace this message.
            raise ModuleNotFoundError(_LOADED["absent"][name])
        if name not in _LOADED["modules"]:
            return None
        from importlib.util import spec_from_file_location

        found = os.path.join(_LOADED["site"], _LOADED["modules"][name])
        if os.path.isdir(found):
            spec = machinery.ModuleSpec(name, None, is_package=True)
            spec.submodule_search_locations = [found]
            return spec
        located = spec_from_file_location(name, found)
        if located and located.submodule_search_locations is not None:
            located.submodule_search_locations.append(os.path.join(_SITE, *name.split(".")))
        return located
