"""Runs polywheel on a throwaway project, the way a user does."""

import os
import shutil
import subprocess
import sys
import textwrap
import zipfile
from pathlib import Path

import pytest

from polywheel._base.events import Reporter

REPO = Path(__file__).parents[2]
PROJECTS = REPO / "tests" / "projects"
_SETTINGS = ("POLYWHEEL_", "BUILD_WITH_", "PYTEST_", "CCACHE_", "MAX_JOBS", "CFLAGS", "CXXFLAGS")


def clean_env(store):
    """The caller's variables, less those that would change a build."""
    env = {name: text for name, text in os.environ.items() if not name.startswith(_SETTINGS)}
    for name in ("CI", "CC", "CXX", "LDFLAGS", "PYTHONDONTWRITEBYTECODE"):
        env.pop(name, None)
    for name in ("UV_PYTHON", "UV_PROJECT_ENVIRONMENT"):  # nox points these at its session.
        env.pop(name, None)
    env["PATH"] = f"{Path(sys.executable).parent}:{env['PATH']}"
    return env | {"POLYWHEEL_CACHE_DIR": str(store), "POLYWHEEL_COMPILER_CACHE": "none"}


def need(program):
    """Return a tool's path. Its absence is a skip on a desk and a failure in CI."""
    found = shutil.which(program)
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")
    return found


class Recorder(Reporter):
    def __init__(self):
        self.notes, self.warnings, self.lines = [], [], []

    def note(self, message):
        self.notes.append(message)

    def warn(self, message):
        self.warnings.append(message)

    def output(self, line):
        self.lines.append(line)


class Workspace:
    def __init__(self, root, env):
        self.root = root
        self.env = env
        root.mkdir(parents=True, exist_ok=True)

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"))
        return path

    def edit(self, name, old, new):
        path = self.root / name
        text = path.read_text()
        assert old in text
        path.write_text(text.replace(old, new))

    def append(self, name, text):
        with (self.root / name).open("a") as file:
            file.write("\n" + textwrap.dedent(text) + "\n")

    def configure(self, text):
        """Add keys to the project's [tool.polywheel] table."""
        self.edit("pyproject.toml", "[tool.polywheel]\n", f"[tool.polywheel]\n{text}\n")

    def run(self, *argv, ok=True, cwd=".", **env):
        """Return a command's output, having checked its status and that a failure is tidy."""
        done = subprocess.run(
            [str(item) for item in argv],
            cwd=self.root / cwd,
            env=self.env | {name: str(text) for name, text in env.items()},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
        assert (done.returncode == 0) == ok, done.stdout
        return done.stdout

    def polywheel(self, *args, **options):
        output = self.run(sys.executable, "-m", "polywheel", *args, **options)
        assert "Traceback (most recent call last)" not in output, output
        return output

    def nox(self, *args, **options):
        self.write("noxfile.py", "import polywheel.nox\n\npolywheel.nox.register()\n")
        output = self.run(sys.executable, "-m", "nox", *args, **options)
        assert "Traceback (most recent call last)" not in output, output
        return output

    def wheels(self, pattern="*"):
        return sorted((self.root / "dist").rglob(f"{pattern}.whl"))

    def unpack(self, *wheels):
        """Lay wheels out as an installer would, and return the folder."""
        site = self.root.with_name(self.root.name + "-site")
        shutil.rmtree(site, ignore_errors=True)
        for wheel in wheels or self.wheels():
            with zipfile.ZipFile(wheel) as archive:
                archive.extractall(site)
        return site

    def evaluate(self, code, *wheels, **options):
        """Run Python code against the built wheels, and return what it prints."""
        site = self.unpack(*wheels)
        return self.run(sys.executable, "-c", code, cwd=site, **options).strip()
