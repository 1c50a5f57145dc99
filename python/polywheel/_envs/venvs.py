"""Makes a virtual environment, alone or as a layer over other packages."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from polywheel._base import files, state
from polywheel._base.context import Context
from polywheel._envs import packages
from polywheel._envs.model import Environment, Interpreter

_PYTHON_SCRIPT = re.compile(rb"#![^\n]*python[^\n]*\n|#!/bin/sh\n'''exec'[^\n]*python")


def own(python: Interpreter) -> Environment:
    """The packages that an interpreter already has."""
    return describe(python.executable, (python.executable.parent,), python.site_dirs)


def describe(python: Path, bin_dirs: Sequence[Path], site_dirs: Sequence[Path]) -> Environment:
    present = tuple(filter(os.path.isdir, site_dirs))
    return Environment(python, tuple(bin_dirs), present, state.key_of(packages.versions(present)))


def at(folder: Path, python: Interpreter, below: Environment | None) -> Environment:
    """Describe the environment that `create` made in this folder."""
    return describe(
        folder / "bin" / "python",
        (folder / "bin", *(below.bin_dirs if below else ())),
        (site_folder(folder, python), *(below.site_dirs if below else ())),
    )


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
        code += "".join(f"; site.addsitedir({str(path)!a})" for path in below.site_dirs)
        # .pth files are read in order of name, and the layer's own must come first.
        files.write(site_folder(folder, python) / "~polywheel-layer.pth", code + "\n")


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


def _scripts(environment: Environment) -> list[Path]:
    found = []
    for folder in filter(os.path.isdir, environment.bin_dirs):
        for path in sorted(folder.iterdir()):
            if path.is_file() and os.access(path, os.R_OK | os.X_OK):
                with path.open("rb") as file:
                    if _PYTHON_SCRIPT.match(file.read(4096)):
                        found.append(path)
    return found
