"""Makes a virtual environment, alone or as a layer over other packages."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from polywheel._base import files, state
from polywheel._base.context import Context
from polywheel._envs import packages
from polywheel._envs.model import Environment, Interpreter

_SYSTEM = (Path("/bin"), Path("/usr/bin"), Path("/usr/local/bin"))
_PYTHON_SCRIPT = re.compile(rb"#![^\n]*python[^\n]*\n|#!/bin/sh\n'''exec'[^\n]*python")


def own(python: Interpreter) -> Environment:
    """The packages that an interpreter already has."""
    return describe(python.executable, python.site_dirs)


def describe(python: Path, site_dirs: Sequence[Path]) -> Environment:
    present = tuple(filter(os.path.isdir, dict.fromkeys(site_dirs)))
    scripts = [_scripts_folder(site) for site in present if site.name.endswith("-packages")]
    # Moving the system's folders forward would change which compiler and CMake are found.
    bin_dirs = dict.fromkeys(path for path in (*scripts, python.parent) if path not in _SYSTEM)
    identity = state.key_of(packages.versions(present))
    return Environment(python, tuple(filter(os.path.isdir, bin_dirs)), present, identity)


def at(folder: Path, python: Interpreter, below: Environment | None) -> Environment:
    """Describe the environment that `create` made in this folder."""
    lower = below.site_dirs if below else ()
    return describe(folder / "bin" / "python", (site_folder(folder, python), *lower))


def site_folder(folder: Path, python: Interpreter) -> Path:
    threads = "t" if python.abi_tag.endswith("t") else ""
    return folder / "lib" / f"python3.{python.version[1]}{threads}" / "site-packages"


def create(ctx: Context, folder: Path, python: Interpreter, below: Environment | None) -> None:
    """Replace the folder with an empty environment, which sees the packages of `below`."""
    from polywheel._envs.uv import run_uv

    files.remove(folder)
    run_uv(
        ctx,
        ["venv", "--no-project", "--python", python.executable, folder],
        what=f"making an environment for {python.executable}",
    )
    if below:
        # Bytecode goes to the store, as the folders below are not ours to write to.
        code = f"import site, sys; sys.pycache_prefix = {str(bytecode_folder(ctx))!a}"
        # A venv's .pth files are run twice, and those below must not get the last word that way.
        for path in map(ascii, map(str, below.site_dirs)):
            code += f"; {path} in sys.path or site.addsitedir({path})"
        # First by name, so that the layer's own .pth files can use and overrule what is below.
        files.write(site_folder(folder, python) / "00-polywheel-layer.pth", code + "\n")


def bytecode_folder(ctx: Context) -> Path:
    return ctx.store / "pycache"


def adopt_scripts(folder: Path, below: Environment) -> None:
    """Make the commands of the packages below, such as pytest, run in this layer."""
    python = shlex.quote(str(folder / "bin" / "python"))
    for script in _scripts(below):
        wrapper = folder / "bin" / script.name
        if not os.path.lexists(wrapper):
            files.write(wrapper, f'#!/bin/sh\nexec {python} {shlex.quote(str(script))} "$@"\n')
            wrapper.chmod(0o755)


def _scripts(environment: Environment) -> Iterator[Path]:
    for package in packages.installed(environment.site_dirs).values():
        listing, folder = (
            package.record / "entry_points.txt",
            _scripts_folder(package.record.parent),
        )
        text = listing.read_text(errors="replace") if listing.is_file() else ""
        section = text.partition("[console_scripts]")[2].partition("\n[")[0]
        for name in re.findall(r"^\s*([\w.+-]+)\s*=", section, re.MULTILINE):
            if os.access(folder / name, os.R_OK):
                with (folder / name).open("rb") as file:
                    if _PYTHON_SCRIPT.match(file.read(4096)):
                        yield folder / name


def _scripts_folder(site: Path) -> Path:
    return site.parent.parent.parent / "bin"
