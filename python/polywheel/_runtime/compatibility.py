"""Checks the framework before any binary that was built against it is loaded."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def check_framework(project: str, built: dict[str, Any]) -> str:
    """Import the framework and return its name and version, if these binaries can use it."""
    name = built["name"]

    def refusal(ours: str, theirs: str, fix: str) -> ImportError:
        return ImportError(
            f"{project} was built for {ours}, but {theirs}\n"
            f"  fix: {fix}, or build {project} again in this environment"
        )

    install = f'pip install "{built["requirement"]}"'
    wanted = f"{name} {built['version']}" + (" or later" if built["stable"] else "")
    try:
        __import__(name)
    except ModuleNotFoundError as error:
        if error.name != name:
            raise
        raise refusal(wanted, f"{name} is not installed", install) from None
    module = sys.modules[name]
    running = f"{name} {module.__version__}"
    have, need = _series(str(module.__version__)), _series(built["version"])
    if have < need or (have != need and not built["stable"]):
        raise refusal(wanted, f"{running} is installed", install)

    abi = getattr(getattr(module, "_C", None), "_GLIBCXX_USE_CXX11_ABI", None)
    if not built["stable"] and abi is not None and bool(abi) != built["cxx11_abi"]:
        flag = "_GLIBCXX_USE_CXX11_ABI"
        raise refusal(
            f"{wanted} with the C++ ABI {flag}={built['cxx11_abi']:d}",
            f"{running} has {flag}={bool(abi):d}",
            f"install a build of {name} with that ABI",
        )

    if built["toolkit"]:
        attribute, label, major = built["toolkit"]
        release = str(getattr(module.version, attribute, None) or "")
        if release.partition(".")[0] != major:
            raise refusal(
                f"{wanted} with {label} {major}",
                f"{running} has {f'{label} {release}' if release else f'no {label}'}",
                f"install a {label} {major} build of {name}",
            )
    return running


def _series(version: str) -> tuple[int, ...]:
    parts = version.partition("+")[0].split(".")[:2]
    return tuple(int(part[: len(part) - len(part.lstrip("0123456789"))] or 0) for part in parts)
