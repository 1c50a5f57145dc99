"""Finds the files of a declared wheel, and the wheels that install with it."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from polywheel._base import globs
from polywheel._base.errors import BuildError, ConfigError, near_match
from polywheel._config.declared_tables import DeclaredFiles
from polywheel._config.model import Project
from polywheel._plan.wheel_names import escaped
from polywheel._wheels.declared.expansion import Declared
from polywheel._wheels.model import Wheel


class Source(Struct, frozen=True):
    path: Path
    template: bool = False


def gather(project: Project, wheel: Declared) -> dict[str, Source]:
    """Return each path in the wheel with its source."""
    found = [
        (posixpath.join(*module.name.split(".")[:-1], module.file.name), Source(module.file))
        for module in wheel.modules
    ]
    for index, files in enumerate(wheel.table.files):
        where = f"{wheel.where}.files[{index}]"
        if wheel.placeholders.hold(files.when, f"{where}.when"):
            found += _of_entry(project, wheel, files, where)
    sources: dict[str, Source] = {}
    for name, source in found:
        if sources.setdefault(name, source) != source:
            raise ConfigError(
                f"{wheel.where} has two files for {name}",
                details=[str(sources[name].path), str(source.path)],
                hint="leave one out with `exclude` or `when`",
            )
    return sources


def _of_entry(
    project: Project, wheel: Declared, files: DeclaredFiles, where: str
) -> Iterator[tuple[str, Source]]:
    known = wheel.placeholders
    pattern, to = known.fill(files.source, f"{where}.source"), known.fill(files.to, f"{where}.to")
    base = project.root / os.path.normpath(os.path.expanduser(pattern))
    one_file = base.is_file()
    while not base.is_dir():
        base = base.parent
    excluded = wheel.filled(files.exclude)
    skip = (str(project.work), str(project.dist))
    paths = [project.root / name for name in globs.expand(project.root, pattern, skip)]
    names = {path: os.path.relpath(path, base) for path in paths}
    names = {path: name for path, name in names.items() if not globs.matches(name, excluded)}
    if not names:
        raise BuildError(
            f"{where}.source: nothing matches {pattern}, so {wheel.file_name} cannot be made",
            hint="have the build produce it, correct the pattern, or give the entry a `when`",
        )
    for path, name in names.items():
        name = known.fill(name, str(path)) if files.template else name
        renamed = one_file and to not in ("", ".") and not to.endswith("/")
        place = to if renamed else posixpath.join(to, name)
        yield posixpath.normpath(place), Source(path, files.template)


def pinned(wheel: Declared, wheels: Sequence[Declared]) -> list[Declared]:
    """Return the wheels that this one pins, for its Python and platform."""
    chosen = []
    for name in wheel.filled(wheel.table.pins):
        fitting = [
            other for other in wheels if other.name == escaped(name) and _together(wheel, other)
        ]
        # An axis that is only in the folder gives each folder a chain of its own.
        fitting = [other for other in fitting if other.folder == wheel.folder] or fitting
        if len({other.version for other in fitting}) > 1:
            fitting = [other for other in fitting if other.version == wheel.version]
        if not fitting:
            declared = sorted({other.named.distribution for other in wheels})
            raise ConfigError(
                f"{wheel.where}.pins: no declared wheel {name} goes with {wheel.file_name}"
                + near_match(name, set(declared) - {name}),
                details=[f"declared: {', '.join(declared)}"],
                hint="declare it for the same Python and platform, or move it to `requires`",
            )
        chosen += fitting
    return chosen


def family(wheel: Declared, wheels: Sequence[Declared]) -> list[Declared]:
    """Return all that installing this wheel brings, itself first."""
    members = [wheel]
    for member in members:
        seen = {each.file_name for each in members}
        members += [other for other in pinned(member, wheels) if other.file_name not in seen]
    return members


def check_owners(members: Sequence[Declared], sources: Mapping[str, Mapping[str, Source]]) -> None:
    """Refuse a path with two owners, since uninstalling either would break the other."""
    owners: dict[str, list[Declared]] = {}
    for wheel in members:
        for name in sources[wheel.file_name]:
            for other in owners.setdefault(name, []):
                if other.name != wheel.name and _together(other, wheel):
                    raise _two_owners(other.name, wheel.name, name)
            owners[name].append(wheel)


def check_apart(
    packed: Wheel, wheels: Sequence[Declared], sources: Mapping[str, Mapping[str, Source]]
) -> None:
    """Refuse a declared wheel that has the name, or a path, of one of the layout's own."""
    import zipfile

    with zipfile.ZipFile(packed.path) as archive:
        owned = set(archive.namelist())
    for wheel in wheels:
        if wheel.name == packed.distribution:
            raise ConfigError(
                f"{wheel.where} is named {wheel.name}, like the project's own wheel",
                hint="give it another name",
            )
        if shared := owned.intersection(sources[wheel.file_name]):
            raise _two_owners(packed.distribution, wheel.name, min(shared))


def _two_owners(one: str, other: str, path: str) -> ConfigError:
    return ConfigError(
        f"{one} and {other} install together, and both own {path}",
        hint="ship it in one of them only",
    )


def _together(one: Declared, other: Declared) -> bool:
    """Say whether one interpreter could install both."""
    abis = {one.named.abi, other.named.abi} - {"none", "abi3"}
    systems = {_system(wheel.platform) for wheel in (one, other) if wheel.platform} - {"any"}
    return len(abis) <= 1 and len(systems) <= 1


def _system(platform: str) -> str:
    return f"linux {platform.rpartition('_')[2]}" if "linux" in platform else platform
