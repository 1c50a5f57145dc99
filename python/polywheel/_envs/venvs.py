"""Makes and describes virtual environments, alone or as a layer over a base's packages."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from polywheel._base import files, state, store
from polywheel._base.context import Context
from polywheel._envs import packages
from polywheel._envs.model import Environment, Interpreter

_SYSTEM_BIN_DIRS = (Path("/bin"), Path("/usr/bin"), Path("/usr/local/bin"))
# A `#!` line that names Python, or the shell line that installers write in its place when the
# interpreter's path is too long or has a space.
_PYTHON_SCRIPT = re.compile(rb"#![^\n]*python[^\n]*\n|#!/bin/sh\n'''exec'[^\n]*python")
_ENTRY_POINT_NAME = re.compile(r"^\s*([\w.+-]+)\s*=", re.MULTILINE)


def create(ctx: Context, folder: Path, python: Interpreter, base: Environment | None) -> None:
    """Replace the folder with an empty environment, which is a layer over `base` if given."""
    from polywheel._envs.uv import run_uv  # A build with no change does not need it.

    files.remove(folder)
    run_uv(
        ctx,
        ["venv", "--no-project", "--python", python.executable, folder],
        what=f"making an environment for {python.executable}",
    )
    if base:
        # `00-` sorts first, so the layer's other .pth files can use and override the base.
        files.write(site_folder(folder, python) / "00-polywheel-layer.pth", _layer_pth(ctx, base))


def wrap_base_scripts(folder: Path, base: Environment) -> None:
    """Write wrappers that run the base's commands, such as pytest, under this layer's Python."""
    python = shlex.quote(str(python_in(folder)))
    for script in _console_scripts(base):
        wrapper = folder / "bin" / script.name
        if not os.path.lexists(wrapper):  # The layer's own command wins.
            files.write(wrapper, f'#!/bin/sh\nexec {python} {shlex.quote(str(script))} "$@"\n')
            wrapper.chmod(0o755)


def describe_interpreter(python: Interpreter) -> Environment:
    """Describe the packages that an interpreter already has."""
    return describe(python.executable, python.site_dirs)


def describe_folder(folder: Path, python: Interpreter, base: Environment | None) -> Environment:
    """Describe the environment that `create` made in this folder."""
    site_dirs = [site_folder(folder, python)]
    if base:
        site_dirs += base.site_dirs
    return describe(python_in(folder), site_dirs)


def describe(python: Path, site_dirs: Sequence[Path]) -> Environment:
    """Describe the environment of a Python that looks for packages in these folders."""
    existing_sites = [site for site in dict.fromkeys(site_dirs) if os.path.isdir(site)]

    script_dirs = []
    for site in existing_sites:
        if site.name.endswith("-packages"):  # A folder from PYTHONPATH has no scripts beside it.
            script_dirs.append(_scripts_folder(site))
    bin_dirs = []
    for folder in dict.fromkeys([*script_dirs, python.parent]):
        # Moving the system's folders forward would change which compiler and CMake are found.
        if folder not in _SYSTEM_BIN_DIRS and os.path.isdir(folder):
            bin_dirs.append(folder)

    return Environment(
        python=python,
        bin_dirs=tuple(bin_dirs),
        site_dirs=tuple(existing_sites),
        identity=state.key_of(packages.versions(existing_sites)),
    )


def python_in(folder: Path) -> Path:
    """Return the interpreter of the virtual environment in this folder."""
    return folder / "bin" / "python"


def site_folder(folder: Path, python: Interpreter) -> Path:
    """Return the site-packages of the virtual environment in this folder."""
    suffix = "t" if python.free_threaded else ""
    return folder / "lib" / f"python3.{python.version[1]}{suffix}" / "site-packages"


def bytecode_folder(ctx: Context) -> Path:
    """Return the folder for bytecode, which keeps it out of the user's sources and packages."""
    return store.top_level(ctx, "pycache")


def _layer_pth(ctx: Context, base: Environment) -> str:
    """Return the line of Python that adds the base's packages when the layer's Python starts."""
    # Bytecode goes to the store, because a layer must never write to the base's folders.
    statements = ["import site, sys", f"sys.pycache_prefix = {str(bytecode_folder(ctx))!a}"]
    for site in base.site_dirs:
        literal = ascii(str(site))
        # Python runs a venv's .pth files twice. Add each folder only once, or the base's .pth
        # files would run again after the layer's, and override them.
        statements.append(f"{literal} in sys.path or site.addsitedir({literal})")
    return "; ".join(statements) + "\n"


def _console_scripts(environment: Environment) -> Iterator[Path]:
    """Yield the Python scripts that were installed for the packages' entry points."""
    for package in packages.installed(environment.site_dirs).values():
        entry_points = package.record / "entry_points.txt"
        if not entry_points.is_file():
            continue
        after_heading = entry_points.read_text(errors="replace").partition("[console_scripts]")[2]
        section = after_heading.partition("\n[")[0]
        for name in _ENTRY_POINT_NAME.findall(section):
            script = _scripts_folder(package.record.parent) / name
            if _is_python_script(script):
                yield script


def _is_python_script(path: Path) -> bool:
    """Return whether a file is readable and its first lines run it with Python."""
    if not os.access(path, os.R_OK):
        return False
    with path.open("rb") as file:
        return bool(_PYTHON_SCRIPT.match(file.read(4096)))


def _scripts_folder(site: Path) -> Path:
    """Return `PREFIX/bin` for `PREFIX/lib/python3.X/site-packages`."""
    return site.parent.parent.parent / "bin"
