"""Lets a test that runs as root run polywheel as a user who can enter none of root's folders."""

import os
import shutil
import subprocess
import sys
import sysconfig
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

from polywheel._config.load import read_toml
from tests.support.workspace import REPO, need

# It has no account, as under `docker run --user`.
UID = 54321


def as_other_user():
    return [need("setpriv"), f"--reuid={UID}", f"--regid={UID}", "--clear-groups"]


def install(folder):
    """Copy polywheel and all that it needs into a folder. Return its Python and variables."""
    base = os.path.realpath(Path(sys.base_prefix, "bin", "python{}.{}".format(*sys.version_info)))
    env = {"PATH": f"/usr/local/bin:{os.defpath}"}
    if subprocess.run([*as_other_user(), "test", "-x", base], check=False).returncode:
        base = _copy_interpreter(Path(base), folder / "python")
        env["LD_LIBRARY_PATH"] = str(folder / "python" / "lib")
    subprocess.run([base, "-m", "venv", "--without-pip", folder / "venv"], env=env, check=True)
    (site,) = folder.glob("venv/lib/python*/site-packages")
    shutil.copytree(REPO / "python" / "polywheel", site / "polywheel")
    for package in _closure(read_toml(REPO / "pyproject.toml")["project"]["dependencies"]):
        for file in package.files:
            if file.locate().is_file():
                copy = Path(os.path.normpath(site / file))
                assert copy.is_relative_to(folder)
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(file.locate(), copy)
    subprocess.run(["chmod", "-R", "a+rX", folder], check=True)
    return folder / "venv" / "bin" / "python", env


def _copy_interpreter(executable, prefix):
    unused = shutil.ignore_patterns("site-packages", "test", "idlelib", "*.a", "*.opt-?.pyc")
    for name in ("stdlib", "include"):
        source = Path(sysconfig.get_path(name))
        shutil.copytree(source, prefix / source.relative_to(sys.base_prefix), ignore=unused)
    for library in Path(sys.base_prefix).glob("lib/*.so*"):
        shutil.copy2(library, prefix / "lib", follow_symlinks=False)
    (prefix / "bin").mkdir()
    return shutil.copy2(executable, prefix / "bin")


def _closure(requirements):
    found, waiting = {}, list(requirements)
    for wanted in map(Requirement, waiting):
        if not wanted.marker or wanted.marker.evaluate({"extra": ""}):
            package = metadata.distribution(wanted.name)
            if package.name not in found:
                found[package.name] = package
                waiting += package.requires or ()
    return found.values()
