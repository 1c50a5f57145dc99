"""Small Python packages, and a fake torch, for tests that need no registry."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

from polywheel._base.process import own_program

TORCH = {
    "torch/__init__.py": (
        "import os, types\n"
        "from torch import version\n"
        "__version__ = version.__version__\n"
        "_C = types.SimpleNamespace(_GLIBCXX_USE_CXX11_ABI=True)\n"
        "if 'IMPORT_LOG' in os.environ:\n"
        "    with open(os.environ['IMPORT_LOG'], 'a') as log:\n"
        "        log.write('imported\\n')\n"
        "print('a vendor banner')\n"
    ),
    "torch/utils/cpp_extension.py": "FLAGS = ['-std=c++17']\n",
    "torch/include/torch/value.h": "#define VALUE 1\n",
}


def make_wheel(folder, name, version, files=None, requires=(), scripts=""):
    """Write a pure wheel. By default its one module holds its version."""
    folder.mkdir(parents=True, exist_ok=True)
    info = f"{name}-{version}.dist-info"
    lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    members = dict(files or {f"{name}.py": f"version = {version!r}\n"})
    members[f"{info}/METADATA"] = "\n".join([*lines, *(f"Requires-Dist: {r}" for r in requires)])
    members[f"{info}/WHEEL"] = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    members[f"{info}/entry_points.txt"] = f"[console_scripts]\n{scripts}\n"
    members[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*members, f"{info}/RECORD"])
    path = folder / f"{name}-{version}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as archive:
        for member, text in members.items():
            archive.writestr(member, text)
    return path


def make_torch(folder, version, cuda=None):
    """Write a wheel of a fake torch, which logs each import to the file named by IMPORT_LOG."""
    version_file = f"__version__ = {version!r}\ncuda = {cuda!r}\nhip = None\n"
    return make_wheel(folder, "torch", version, TORCH | {"torch/version.py": version_file})


def make_index(folder, *wheels):
    """Write a simple index of these wheels, and return its URL."""
    for wheel in wheels:
        page = folder / wheel.name.partition("-")[0] / "index.html"
        page.parent.mkdir(parents=True, exist_ok=True)
        with page.open("a") as file:
            file.write(f'<a href="{wheel.as_uri()}">{wheel.name}</a>\n')
    return folder.as_uri()


def without_settings(ctx, store, **variables):
    """Return a context with a store of its own and none of this machine's pip or uv settings."""
    env = {name: text for name, text in ctx.env.items() if not name.startswith(("PIP_", "UV_"))}
    env |= {"PIP_CONFIG_FILE": os.devnull, "UV_NO_CONFIG": "1", "POLYWHEEL_CACHE_DIR": str(store)}
    return ctx.changed(env=env | {name: str(text) for name, text in variables.items()})


def make_venv(ctx, folder, *wheels):
    """Make an environment that stands for the user's own, and return its interpreter."""
    uv, python = own_program(ctx, "uv"), folder / "bin" / "python"
    quiet = ["--quiet", "--no-cache", "--no-config"]
    subprocess.run([uv, "venv", *quiet, "--no-project", "-p", sys.executable, folder], check=True)
    if wheels:
        alone = ["--no-index", "--no-deps"]
        subprocess.run([uv, "pip", "install", *quiet, *alone, "-p", python, *wheels], check=True)
    return python


def evaluate(python, code):
    """Run code under an interpreter, and return the last line that it prints."""
    done = subprocess.run([python, "-Ic", code], check=True, stdout=subprocess.PIPE, text=True)
    return done.stdout.splitlines()[-1]


def snapshot(folder):
    """Return each path under a folder, with its size and time."""
    states = {}
    for parent, folders, files in os.walk(folder):
        for name in folders + files:
            status = os.lstat(os.path.join(parent, name))
            states[Path(parent, name)] = (status.st_size, status.st_mtime_ns)
    return states
