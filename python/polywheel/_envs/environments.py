"""The environments in the store: one for each interpreter, set of requirements and source."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from polywheel._base import globs, state
from polywheel._base.context import Context
from polywheel._base.freshness import sha256
from polywheel._base.locks import locked
from polywheel._base.secrets import redact
from polywheel._envs import packages, pip_settings, venvs
from polywheel._envs.model import Environment, EnvironmentSpec

_READY = "ready.json"


class _Ready(Struct, frozen=True):
    """Written last, so a folder without it was interrupted."""

    identity: str
    folder: str
    """Scripts hold their environment's path, so a store that has moved needs new ones."""


def existing(ctx: Context, request: EnvironmentSpec) -> Environment | None:
    """Return the environment if it is complete and unaltered. This installs nothing."""
    folder = _folder(ctx, request)
    found = _intact(ctx, folder, request)
    if found is None and ctx.offline:
        # With no network, it no longer matters which index the packages would come from.
        others = sorted(folder.parent.glob(f"{folder.name.rpartition('-')[0]}-*/{_READY}"))
        found = next(filter(None, (_intact(ctx, path.parent, request) for path in others)), None)
    return found


def ensure(ctx: Context, request: EnvironmentSpec, starting: Callable[[str], None]) -> Environment:
    found = existing(ctx, request)
    if found:
        return found
    folder = _folder(ctx, request)
    contents = redact(", ".join(request.requirements))
    what = f"a {request.python.label} environment{f' with {contents}' if contents else ''}"
    with locked(ctx, folder.with_name(f"{folder.name}.lock"), what):
        found = _intact(ctx, folder, request)
        if found:
            return found
        starting(f"{what} {'is incomplete or was altered' if folder.exists() else 'is needed'}")
        (folder / _READY).unlink(missing_ok=True)
        found = create(ctx, folder, request)
        state.save(folder / _READY, _Ready(found.identity, str(folder)))
    return found


def running(ctx: Context) -> Environment:
    """Return this process's own environment. Under pip's isolation, that is several prefixes."""
    given = ctx.paths("PYTHONPATH")
    entries = [Path(os.path.abspath(entry)) for entry in sys.path if entry]
    site_dirs = [path for path in entries if path.name.endswith("-packages") or path in given]
    return venvs.describe(Path(sys.executable), site_dirs)


def create(ctx: Context, folder: Path, request: EnvironmentSpec) -> Environment:
    """Replace a folder with the requested environment."""
    from polywheel._envs.installing import install

    below = _below(request)
    venvs.create(ctx, folder, request.python, below)
    install(ctx, folder, request, below)
    if below:
        venvs.adopt_scripts(folder, below)
    return described(ctx, folder, request)


def key(ctx: Context, request: EnvironmentSpec) -> str:
    """Return a name that changes whenever the request would give other packages."""
    return _folder(ctx, request).name


def _below(request: EnvironmentSpec) -> Environment | None:
    return venvs.own(request.python) if request.layered else None


def described(ctx: Context, folder: Path, request: EnvironmentSpec) -> Environment:
    found = venvs.at(folder, request.python, _below(request))
    return replace(found, identity=state.key_of(found.identity, _local_files(ctx, request)))


def _intact(ctx: Context, folder: Path, request: EnvironmentSpec) -> Environment | None:
    ready = state.load(ctx, folder / _READY, _Ready)
    if ready is None:
        return None
    found = described(ctx, folder, request)
    if ready != _Ready(found.identity, str(folder)) or not found.python.exists():
        return None
    if os.access(folder / _READY, os.W_OK):
        os.utime(folder / _READY)  # Pruning goes by the last use.
    return found


def _folder(ctx: Context, request: EnvironmentSpec) -> Path:
    python, below = request.python, _below(request)
    contents = state.key_of(
        os.path.realpath(python.executable),
        python.version,
        sorted({_normal(item) for item in request.requirements}),
        _local_files(ctx, request),
        redact(request.index or ""),
        below,
    )
    # A token in an index's URL may change daily, and the packages behind it stay the same.
    origin = redact(repr(pip_settings.sources(ctx))) if request.requirements else ""
    return ctx.store / "envs" / f"{python.label}-{contents}-{state.key_of(origin)[:8]}"


def _normal(requirement: str) -> str:
    name = packages.name_of(requirement)
    if name is None or "@" in requirement:
        return requirement.strip()
    return name + "".join(re.sub(r"^\s*[\w.-]+", "", requirement).split())


def _local_files(ctx: Context, request: EnvironmentSpec) -> list[str]:
    """Return the content of requirements on this disk, which can change under one version."""
    seen = []
    for requirement in request.requirements:
        local = re.search(r"(?:^|@)\s*(file://)?(/[^;#]*?)(\[[^/]*\])?\s*([;#]|$)", requirement)
        if local:
            from urllib.parse import unquote

            path = Path(unquote(local[2].strip()) if local[1] else local[2].strip())
            seen.append(_content(ctx, path))
    return seen


def _content(ctx: Context, path: Path) -> str:
    """Not times, and not what installing a folder writes there, or each install needs another."""
    sources = [path] if path.is_file() else []
    if path.is_dir():
        results = {str(path / name) for name in ("build", "dist", ".venv")}
        sources = [path / name for name in globs.walk(path, results) if ".egg-info/" not in name]

    def digest() -> str:
        return state.key_of([(source, sha256(source)) for source in sources])

    return state.cached_probe(ctx, str, "local requirement", sources, digest)
