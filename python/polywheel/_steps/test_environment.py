"""The environment for tests: this run's wheels, their requirements, and the tests' own."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence

from msgspec.structs import replace

from polywheel._base import files
from polywheel._base.context import Context
from polywheel._config.model import Project
from polywheel._envs import environments, packages, pinning, venvs
from polywheel._envs.installing import install_exactly
from polywheel._envs.model import Environment, EnvironmentSpec
from polywheel._plan.model import Target
from polywheel._plan.request import Cell
from polywheel._wheels import dynamic
from polywheel._wheels.model import Wheel

_TOOLS = ("pytest>=7", "pytest-xdist>=3")
_EXTRA = re.compile(r"""\bextra *== *['"]([^'"]+)['"]""")


def test_requirements(ctx: Context, project: Project, cell: Cell) -> tuple[str, ...]:
    """Return what tests need besides the built wheels, as far as the config alone tells."""
    table = dynamic.project_table(ctx, project)
    backend = project.settings.backends.get(cell.backend)
    framework = [] if cell.environment_spec.layered or not cell.framework else [cell.framework]
    wanted = [*framework, *table.get("dependencies", ()), *(backend.requires if backend else ())]
    own = {packages.canonical(project.name): table.get("optional-dependencies", {})}
    return _less_own([*wanted, *_tests_own(project)], own)


def request_for(target: Target, requirements: Iterable[str]) -> EnvironmentSpec:
    """Ask for these packages beside the very release of the framework that the build used."""
    pinned = []
    if target.framework and not target.cell.environment_spec.layered:
        name = target.framework.distribution
        version = packages.versions(target.environment.site_dirs)[name]
        pinned = [target.cell.framework or name, f"{name}=={version}"]
    return replace(
        target.cell.environment_spec, requirements=tuple(dict.fromkeys([*pinned, *requirements]))
    )


def prepare(
    ctx: Context, target: Target, wheels: Sequence[Wheel], starting: Callable[[str], None]
) -> Environment:
    """Install the wheels in a new layer over their requirements, which are kept in the store."""
    required, own = _read_requirements(wheels)
    wanted = _less_own([*required, *_tests_own(target.project)], own)
    below = environments.ensure(ctx, request_for(target, wanted), starting)

    # Made anew each time, so that nothing of an earlier wheel or an earlier test is left.
    folder, python = target.work / "test-env", target.cell.python
    venvs.create(ctx, folder, python, below)
    files.remove(venvs.bytecode_folder(ctx) / folder.relative_to(folder.anchor))
    environment = venvs.at(folder, python, below)
    site = environment.site_dirs[0]
    before = set(os.listdir(site))
    if wheels:
        install_exactly(ctx, environment, [wheel.path for wheel in wheels])
    names = pinning.import_names(set(os.listdir(site)) - before)
    # pytest puts the project's folder first on sys.path, where a flat package would win.
    pinned = pinning.finder_files(target.project.name, site, dict.fromkeys(names, ()))
    for name, content in pinned.items():
        files.write(site / name, content)
    venvs.adopt_scripts(folder, below)
    return environment


def _tests_own(project: Project) -> list[str]:
    listed = project.settings.test.requires
    return [*_TOOLS, *(packages.anchored(item, project.root) for item in listed)]


def _read_requirements(
    wheels: Sequence[Wheel],
) -> tuple[list[str], dict[str, dict[str, list[str]]]]:
    """Return what the wheels always require, and each one's extras."""
    import email
    import zipfile

    always: list[str] = []
    extras: dict[str, dict[str, list[str]]] = {}
    for wheel in wheels:
        with zipfile.ZipFile(wheel.path) as archive:
            name = next(n for n in archive.namelist() if re.fullmatch(r"[^/]+-info/METADATA", n))
            metadata = email.message_from_string(archive.read(name).decode())
        own = extras[packages.canonical(wheel.distribution)] = {}
        for item in metadata.get_all("Requires-Dist", []):
            extra = _EXTRA.search(item)
            if extra:
                # An install has no extra to test, so that part of the marker is made true.
                own.setdefault(extra[1], []).append(_EXTRA.sub('python_version >= "3"', item))
            else:
                always.append(item)
    return always, extras


def _less_own(
    requirements: Iterable[str], own: Mapping[str, Mapping[str, Sequence[str]]]
) -> tuple[str, ...]:
    """Replace the project's own names by their extras, so that none is fetched from an index."""
    pending = list(dict.fromkeys(requirements))
    for item in pending:
        asked = re.match(r"[^\[;@]*\[([^\]]*)\]", item)
        wanted = {packages.canonical(name.strip()) for name in asked[1].split(",")} if asked else ()
        for extra, items in own.get(packages.name_of(item) or "", {}).items():
            if packages.canonical(extra) in wanted:
                pending += [new for new in items if new not in pending]
    return tuple(item for item in pending if packages.name_of(item) not in own)
