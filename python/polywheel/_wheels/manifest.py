"""`dist/manifest.json`: the wheels that polywheel made, from what, and how their tests went."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from polywheel import __version__
from polywheel._base import files
from polywheel._base.context import Context
from polywheel._base.errors import BuildError
from polywheel._config.model import Project
from polywheel._plan.model import Target
from polywheel._plan.wheel_names import variant
from polywheel._wheels.model import Wheel

FILE = "manifest.json"
_FORMAT = 1


class WheelEntry(msgspec.Struct):
    sha256: str
    size: int
    backends: list[str]
    """The backends whose builds made it."""
    single: bool = False
    """It is of the `single` layout, so another backend's wheel has the same distribution name."""
    host: bool = False
    debug: bool = False


class TargetEntry(msgspec.Struct):
    backend: str
    layout: str
    python: str
    framework: str | None
    archs: list[str]
    features: list[str]
    compilers: dict[str, str]
    toolchains: dict[str, str]
    wheels: list[str]
    """Paths under dist/."""
    tests: str | None = None
    """The outcome for exactly these files. None when they have not been tested."""


class Manifest(msgspec.Struct):
    format: int = _FORMAT
    polywheel: str = __version__
    wheels: dict[str, WheelEntry] = {}
    targets: dict[str, TargetEntry] = {}


class _Versioned(msgspec.Struct):
    format: int


def read(ctx: Context, dist: Path) -> Manifest:
    path = dist / FILE
    try:
        data = path.read_bytes().removeprefix(b"\xef\xbb\xbf")
        if msgspec.json.decode(data, type=_Versioned).format > _FORMAT:
            raise BuildError(
                f"{path} was written by a newer polywheel", hint="upgrade polywheel, or remove it"
            )
        return msgspec.json.decode(data, type=Manifest)
    except FileNotFoundError:
        return Manifest()
    except (msgspec.DecodeError, UnicodeDecodeError):
        ctx.report.warn(f"{path} is damaged, so it is started afresh")
        return Manifest()


def record(ctx: Context, target: Target, wheels: Sequence[Wheel], tests: str | None) -> None:
    """Note a target's wheels. With no `tests`, an earlier outcome for the same files is kept."""
    dist = target.project.dist
    made = {
        wheel.path.relative_to(dist).as_posix(): wheel
        for wheel in wheels
        if wheel.path.is_relative_to(dist)
    }
    if not made:
        return
    for folder in {dist, *(wheel.path.parent for wheel in made.values())}:
        for leftover in folder.glob(f".{'[0-9a-f]' * 12}.partial"):
            if leftover.is_file():  # A killed build's. This one holds the project's lock.
                leftover.unlink()
    with _editing(ctx, target.project) as manifest:
        for name, wheel in made.items():
            _note_wheel(manifest, target, name, wheel)
        entry = _describe(target, sorted(made))
        earlier = manifest.targets.get(target.work.name)
        same_files = earlier is not None and earlier.wheels == entry.wheels
        entry.tests = tests or (earlier.tests if earlier and same_files else None)
        manifest.targets[target.work.name] = entry


def forget(ctx: Context, project: Project, backend: str) -> list[Path]:
    """Remove the wheels that no other backend shares, and return them."""
    if not (project.dist / FILE).exists():
        return []
    removed = []
    with _editing(ctx, project) as manifest:
        for name, entry in manifest.wheels.items():
            path = project.dist / name
            if backend not in entry.backends:
                continue
            entry.backends.remove(backend)
            # The manifest is a file that anyone can edit, so it may name only wheels in dist/.
            inside = path.parent.resolve().is_relative_to(project.dist.resolve())
            if not entry.backends and inside and path.suffix == ".whl" and path.is_file():
                path.unlink()
                removed.append(path)
        for key in [key for key, item in manifest.targets.items() if item.backend == backend]:
            del manifest.targets[key]
    return removed


@contextlib.contextmanager
def _editing(ctx: Context, project: Project) -> Iterator[Manifest]:
    """The caller holds the project's lock. Entries whose files have gone are dropped."""
    dist = project.dist
    manifest = read(ctx, dist)
    yield manifest
    wheels = {
        name: entry
        for name, entry in sorted(manifest.wheels.items())
        if entry.backends and (dist / name).is_file()
    }
    targets = {
        key: entry
        for key, entry in sorted(manifest.targets.items())
        if wheels.keys() >= set(entry.wheels)
    }
    if wheels:
        encoded = msgspec.json.encode(Manifest(wheels=wheels, targets=targets))
        files.write(dist / FILE, msgspec.json.format(encoded) + b"\n")
    else:
        files.remove(dist / FILE)


def _note_wheel(manifest: Manifest, target: Target, name: str, wheel: Wheel) -> None:
    backends = {target.backend.name}
    if earlier := manifest.wheels.get(name):
        backends.update(earlier.backends)
        if earlier.sha256 != wheel.sha256:
            for other in manifest.targets.values():
                if name in other.wheels:
                    other.tests = None
    shared_front = target.packaging.layout == "split" and name.endswith("-any.whl")
    manifest.wheels[name] = WheelEntry(
        wheel.sha256,
        wheel.size,
        sorted(backends),
        single=target.packaging.layout == "single",
        host=target.backend.host_only and not shared_front,
        debug=bool(variant(target)),
    )


def _describe(target: Target, wheels: list[str]) -> TargetEntry:
    compilers, framework = target.graph.compilers, target.framework
    used = {"c": compilers.c, "cxx": compilers.cxx}
    if compilers.device:
        used[compilers.device.language] = compilers.device.compiler
    return TargetEntry(
        backend=target.backend.name,
        layout=target.packaging.layout,
        python=".".join(map(str, target.cell.python.version)),
        framework=f"{framework.distribution}=={framework.version}" if framework else None,
        archs=[arch.name for arch in target.backend.archs],
        features=[feature.name for feature in target.features if feature.enabled],
        compilers={role: f"{found.family} {found.version}" for role, found in used.items()},
        toolchains={toolchain.name: toolchain.identity for toolchain in target.toolchains},
        wheels=wheels,
    )
