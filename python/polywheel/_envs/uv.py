"""Runs uv with pip's settings, the store's cache, and no network when offline."""

from __future__ import annotations

import os
import re
from pathlib import Path

from polywheel._base import process, state
from polywheel._base.context import Context
from polywheel._base.programs import own_program
from polywheel._envs import pip_settings

# These would send an install to another environment, or change what a bare one holds.
_MISLEADING = (
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
    "PYTHONPATH",
    "PYTHONHOME",
    "UV_PYTHON",
    "UV_SYSTEM_PYTHON",
    "UV_VENV_SEED",
    "UV_MANAGED_PYTHON",
    "UV_WORKING_DIR",
    "UV_PROJECT",
)
# Variables that hold paths, or places that may be URLs, with what lies between their items.
# One that is not a list has NUL, which no variable can hold.
_PATHS = {
    **dict.fromkeys(("UV_CONFIG_FILE", "SSL_CERT_FILE", "SSL_CLIENT_CERT"), "\0"),
    "SSL_CERT_DIR": ":",
}
_PLACES = {
    **dict.fromkeys(("UV_INDEX_URL", "UV_DEFAULT_INDEX"), "\0"),
    **dict.fromkeys(("UV_INDEX", "UV_EXTRA_INDEX_URL", *pip_settings.REQUIREMENT_FILES), " "),
    "UV_FIND_LINKS": ",",
}
_RESOLVING = (["pip", "install"], ["pip", "compile"], ["pip", "sync"])
_OFFLINE_HINT = (
    "POLYWHEEL_OFFLINE is on; run once with a network, or bring the packages with "
    "`polywheel cache.export` and `polywheel cache.import`"
)


def wheelhouse(ctx: Context, index: str | None = None) -> Path:
    """The folder of wheels that an imported bundle brought.

    Each index's builds of a framework lie apart, or the highest local version would serve them all.
    """
    whole = ctx.store / "wheelhouse"
    return whole / state.key_of(re.sub(r"(?<=://)[^/]*@|/*(\?.*)?$", "", index)) if index else whole


def run_uv(
    ctx: Context, args: process.Argv, *, what: str, hint: str = "", index: str | None = None
) -> process.Finished:
    """Run uv. Paths in `args` must be absolute. `index` comes before every other source."""
    variables, flags = pip_settings.for_uv(ctx)
    env = {name: text for name, text in ctx.env.items() if name not in _MISLEADING} | variables
    env |= _absolute(ctx, env)
    env["UV_CACHE_DIR"] = str(ctx.path("UV_CACHE_DIR") or ctx.store / "uv")
    env |= {"UV_PYTHON_DOWNLOADS": "never", "UV_NO_PROGRESS": "1", "NO_COLOR": "1"}
    if ctx.offline:
        env["UV_OFFLINE"] = "1"
        hint = _OFFLINE_HINT

    def as_flags(name: str, flag: str) -> list[str]:
        """uv ignores a variable once its flag is given, where ours should add to it."""
        return [f"{flag}={item}" for item in env.pop(name, "").split(_PLACES[name]) if item]

    constraints = as_flags("UV_CONSTRAINT", "--constraint") + as_flags("UV_OVERRIDE", "--override")
    flags += as_flags("UV_FIND_LINKS", "--find-links")
    if index:
        # uv weighs find-links against any index, and puts a torch backend before all of them.
        env.pop("UV_TORCH_BACKEND", None)
        others = as_flags("UV_INDEX", "--index")
        flags = [f"--index={index}", *others, "--index-strategy=first-index"]

    def attempt(extra: list[str], *, check: bool = True) -> process.Finished:
        argv = [own_program(ctx, "uv"), *args[:2], *extra, *args[2:]]
        # Away from the project, whose [tool.uv] table is about its own environment.
        return process.run(ctx, argv, cwd=Path("/"), env=env, what=what, hint=hint, check=check)

    if [os.fspath(item) for item in args[:2]] not in _RESOLVING or "--no-index" in args:
        env.pop("UV_EXCLUDE", None)
        return attempt([])
    if wheelhouse(ctx, index).is_dir():
        # A bundle is tried alone, so that it serves where there is no network to ask.
        brought = ["--find-links", wheelhouse(ctx, index).as_uri()]
        # What a framework requires lies with the other packages, whose install follows.
        bare = ["--no-deps"] if index and args[1] == "install" else []
        done = attempt([*constraints, *brought, *bare, "--no-index", "--offline"], check=False)
        if done.code == 0:
            return done
        flags += brought if ctx.offline else []
    return attempt([*constraints, *flags])


def _absolute(ctx: Context, env: dict[str, str]) -> dict[str, str]:
    """Respell the variables that hold paths, since uv runs in another folder."""

    def spelled(name: str, item: str) -> str:
        if name in _PATHS:
            return str(ctx.expand(item))
        label = re.match(r"[\w.-]+=", item) if "INDEX" in name else None
        place = item[label.end() :] if label else item
        # A bare word may be the name of an index in uv.toml.
        if re.match(r"[a-z+]+:", place) or ("INDEX" in name and not ctx.expand(place).exists()):
            return item
        return (label[0] if label else "") + ctx.expand(place).as_uri()

    changed = {}
    for name, between in (_PATHS | _PLACES).items():
        if text := env.get(name, "").strip():
            items = text.split() if between == " " else filter(None, text.split(between))
            changed[name] = between.join(spelled(name, item.strip()) for item in items)
    return changed
