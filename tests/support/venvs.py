"""Virtual environments as users have them, for the tests that drive pip and uv."""

import shutil
import sys

from polywheel._base.context import Context
from polywheel._envs import pip_settings
from polywheel._envs.uv import run_uv
from tests.support.workspace import REPO, Workspace, clean_env

TORCH = "torch==2.13.0"


def make_venv(folder, store, *requirements):
    """Return the variables of a shell in which a new environment is activated."""
    ctx = Context(clean_env(store))
    run_uv(ctx, ["venv", "--quiet", "--python", sys.executable, folder], what="uv venv")
    install = ["pip", "install", "--python", folder / "bin" / "python", *map(str, requirements)]
    run_uv(ctx, install, what="uv pip install")
    variables, _ = pip_settings.for_uv(ctx)
    # The tests' own environment leaves PATH, so that it cannot supply a missing tool.
    path = ctx.env["PATH"].partition(":")[2]
    env = {name: text for name, text in ctx.env.items() if name != "PYTHONPATH"} | variables
    env["VIRTUAL_ENV"] = str(folder)
    env["PATH"] = f"{folder / 'bin'}:{path}"
    env["UV_CACHE_DIR"] = str(store / "uv")
    return env


def polywheel_wheel(folder, store):
    """Build polywheel's own wheel from a copy of its sources."""
    source = Workspace(folder, clean_env(store))
    for name in ("pyproject.toml", "setup.py", "README.md", "LICENSE"):
        shutil.copy(REPO / name, folder)
    shutil.copytree(REPO / "python" / "polywheel", folder / "python" / "polywheel")
    source.run(sys.executable, "-m", "build", "--wheel", "--no-isolation")
    (wheel,) = source.wheels()
    return wheel
