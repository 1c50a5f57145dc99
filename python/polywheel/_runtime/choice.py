"""Picks the backend and arch to load, among those that are installed."""

from __future__ import annotations

import os
import warnings

from polywheel._runtime.devices import best_arch, visible_devices

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Record = dict[str, Any]


def folder_of(name: str) -> str:
    """Name a backend's or an arch's folder, as an identifier, which wheel checkers insist on."""
    return name.replace("-", "_").replace(".", "_")


def choose(project: Record, builds: list[Record]) -> tuple[Record, str | None]:
    """Return a build and its arch. A build's `installed` says which of its archs have PTX."""
    backend_variable, arch_variable = (f"{project['prefix']}_{end}" for end in ("BACKEND", "ARCH"))
    backend = os.environ.get(backend_variable, "").strip().lower()
    arch = os.environ.get(arch_variable, "").strip()
    wanted = [build for build in builds if backend in ("", build["backend"])]
    if backend and not wanted:
        raise _nothing_fits(project, builds, f"{backend_variable}={backend} is not installed")
    if arch:
        return _forced(project, wanted, arch, arch_variable)

    passed_over = ""
    for build in sorted(wanted, key=_preference):
        devices = visible_devices(build["backend"], os.environ)
        archs = build["installed"]
        if build["archs"] and not archs:
            chosen, fits = None, False
        elif devices:
            chosen = best_arch(archs, devices)
            fits = bool(chosen or not archs)
        else:
            # With no device to run on, a backend that is named or stands alone is only loaded.
            fits = devices is None or bool(backend) or not project["split"]
            chosen = _unseen_arch(project, build, devices, backend) if fits else None
        if fits:
            if passed_over:
                warnings.warn(
                    f"{project['name']} uses its {build['backend']} backend, as {passed_over}",
                    RuntimeWarning,
                    stacklevel=3,
                )
            return build, chosen
        if devices:
            passed_over = f"no installed arch runs on {' and '.join(sorted(set(devices)))}"
    raise _nothing_fits(project, builds, "no installed backend fits this machine")


def _preference(build: Record) -> tuple[bool, bool, bool, str]:
    name, unlikely = build["backend"], build["host"]
    if build["nodes"] and not unlikely:
        import glob

        unlikely = not glob.glob(build["nodes"])
    return unlikely, name == "cpu", name not in ("cuda", "rocm"), name


def _unseen_arch(
    project: Record, build: Record, devices: list[str] | None, named: str
) -> str | None:
    archs: list[str] = list(build["installed"])
    if len(archs) == 1:
        return archs[0]
    if not archs or not build["arch_wheels"]:
        return None
    if devices is None:
        doubt = (
            f"{project['name']} cannot tell which of {', '.join(archs)} this machine has; "
            f"set {project['prefix']}_ARCH to one of them"
        )
        if not named:
            raise ImportError(doubt)
        warnings.warn(f"{doubt} ({archs[0]} is loaded)", RuntimeWarning, stacklevel=4)
    return archs[0]


def _forced(project: Record, builds: list[Record], text: str, origin: str) -> tuple[Record, str]:
    for build in sorted(builds, key=_preference):
        for arch in build["installed"]:
            if _bare(arch) != _bare(text):
                continue
            # A wrong GPU arch gives an error at launch. A wrong CPU level kills the process.
            if arch.startswith("x86-64"):
                level = visible_devices("cpu", os.environ) or []
                if not best_arch({arch: False}, level):
                    raise _nothing_fits(
                        project, builds, f"this processor cannot run {origin}={text}"
                    )
            return build, arch
    raise _nothing_fits(project, builds, f"{origin}={text} is not installed")


def _bare(arch: str) -> str:
    """Reduce `sm_90a`, `sm90a` and `9.0a`, or `gfx942:xnack+` and `gfx942`, to one spelling."""
    name = arch.lower().partition(":")[0].removesuffix("+ptx").removeprefix("sm")
    return "".join(letter for letter in name if letter.isalnum())


def _nothing_fits(project: Record, builds: list[Record], cause: str) -> ImportError:
    offered: dict[str, tuple[str, str | None, bool]] = project["extras"]
    backends = {build["backend"] for build in builds} | {entry[0] for entry in offered.values()}
    seen, extras = [], []
    for backend in sorted(backends):
        devices = visible_devices(backend, os.environ)
        if devices is not None:
            seen.append(f"{backend}: {', '.join(devices) or 'no visible device'}")
        own = {arch: extra for extra, (name, arch, _) in offered.items() if name == backend}
        archs = {arch: offered[extra][2] for arch, extra in own.items() if arch}
        best = best_arch(archs, devices or [])
        if own and (best or devices is None or (devices and not archs)):
            extras.append(own[best])
    installed = [
        f"{build['backend']} ({', '.join(build['installed']) or 'no arch'})" for build in builds
    ]
    remedies = [
        f'pip install "{project["name"]}[{extra}]=={project["version"]}"' for extra in extras
    ]
    lines = [
        f"{project['name']}: {cause}",
        f"  this machine: {'; '.join(seen) or 'unknown'}",
        f"  installed: {'; '.join(installed) or 'no backend'}",
        f"  to install: {' or '.join(remedies)}"
        if remedies
        else f"  no wheel serves all that is visible; build {project['name']} for it from source",
        f"  {project['prefix']}_BACKEND and {project['prefix']}_ARCH override the choice",
    ]
    return ImportError("\n".join(lines))
