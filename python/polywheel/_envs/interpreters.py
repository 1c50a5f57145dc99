"""Finds a Python by version or by path, and learns what a build needs to know about it."""

from __future__ import annotations

import json
import os
import re
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path

from polywheel._base import process, state
from polywheel._base.context import Context
from polywheel._base.errors import CommandError, ConfigError, MissingInterpreterError
from polywheel._envs.model import Interpreter

_VERSION = re.compile(r"(?:python|cpython-?|py|cp)?(3)(?:\.?(\d+)(?:\.(\d+))?)?(t?)", re.IGNORECASE)
_OLDEST = (3, 9)
# Old syntax, so that any Python can answer and be refused by its version.
_PROBE = """
import json, platform, site, sys, sysconfig
var = sysconfig.get_config_var
dirs = [site.getusersitepackages()] if site.ENABLE_USER_SITE else []
dirs = [entry for entry in sys.path if entry.endswith("-packages")] + dirs + site.getsitepackages()
print("\\n" + json.dumps({
    "kind": platform.python_implementation(),
    "executable": sys.executable,
    "version": list(sys.version_info[:3]),
    "threads": "t" if var("Py_GIL_DISABLED") else "",
    "suffix": var("EXT_SUFFIX"),
    "include": [sysconfig.get_path("include"), sysconfig.get_path("platinclude")],
    "cflags": var("CFLAGS") or "",
    "site": dirs,
}))
"""


def find_interpreter(ctx: Context, request: str | None) -> Interpreter:
    """Return the Python that a version, a command or a path names, or the running one."""
    if request is None:
        return describe(ctx, Path(sys.executable))
    wanted = _VERSION.fullmatch(request.strip())
    if wanted and (wanted[2] or not request.startswith("python")):
        numbers = tuple(int(part) for part in wanted.groups()[:3] if part)
        return _by_version(ctx, numbers, wanted[4].lower())
    path = ctx.expand(request) if "/" in request else ctx.which(request) or ctx.expand(request)
    if path.is_dir():
        path = path / "bin" / "python"
    if not path.is_file():
        raise MissingInterpreterError(
            f"there is no Python at {request}",
            hint="give a version such as 3.12, or the path of an interpreter or environment",
        )
    return describe(ctx, path)


def describe(ctx: Context, executable: Path) -> Interpreter:
    if not _is_binary(executable):
        # A shim or wrapper can lead to another Python at any time, so its answer is not kept.
        return _probe(ctx, executable)
    question = ("interpreter", _PROBE, executable, ctx.value("HOME"), ctx.value("PYTHONUSERBASE"))
    watched = (executable, executable.parent.parent / "pyvenv.cfg")
    return state.cached_probe(ctx, Interpreter, question, watched, lambda: _probe(ctx, executable))


def on_path(ctx: Context, *names: str) -> Iterator[Path]:
    """Yield every match on PATH, in order."""
    for folder in filter(None, ctx.env.get("PATH", os.defpath).split(os.pathsep)):
        for name in names:
            path = os.path.abspath(os.path.join(folder, name))
            if os.path.isfile(path) and os.access(path, os.X_OK):
                yield Path(path)


def _by_version(ctx: Context, numbers: tuple[int, ...], threads: str) -> Interpreter:
    version = ".".join(map(str, numbers)) + threads
    if len(numbers) > 1 and numbers[:2] < _OLDEST:
        raise _unsupported(f"Python {version}")
    without_headers = None
    refused = []
    for path in _candidates(ctx, ".".join(map(str, numbers[:2])) + threads):
        try:
            found = describe(ctx, path)
        except ConfigError as error:
            refused.append(error.message)
            continue
        if found.version[: len(numbers)] == numbers and found.abi_tag.endswith("t") == bool(
            threads
        ):
            if any(os.path.exists(f"{folder}/Python.h") for folder in found.include_dirs):
                return found
            without_headers = without_headers or found
    if without_headers:
        return without_headers
    raise MissingInterpreterError(
        f"Python {version} was not found on PATH or among uv's and pyenv's versions",
        details=refused,
        hint=f"run `uv python install {version}`, or give its path with --python",
    )


def _candidates(ctx: Context, short: str) -> Iterator[Path]:
    """Yield likely interpreters. Shims come last, as each costs a process to look behind."""
    yield Path(sys.executable)
    name = f"python{short}"
    listed = list(on_path(ctx, name))
    yield from filter(_is_binary, listed)
    data = ctx.path("XDG_DATA_HOME") or ctx.expand("~/.local/share")
    for folder in (
        (ctx.path("PYENV_ROOT") or ctx.expand("~/.pyenv")) / "versions",
        ctx.path("UV_PYTHON_INSTALL_DIR") or data / "uv" / "python",
    ):
        yield from sorted(folder.glob(f"*/bin/{name}"), key=_newest_first)
    yield from (path for path in listed if not _is_binary(path))


def _newest_first(executable: Path) -> tuple[list[int], Path]:
    release = re.search(r"3\.\d+\.\d+", executable.parents[1].name)
    return [-int(part) for part in release[0].split(".")] if release else [0], executable


def _is_binary(path: Path) -> bool:
    if not os.access(path, os.R_OK):
        return False
    with path.open("rb") as file:
        return file.read(2) != b"#!"


def _probe(ctx: Context, executable: Path) -> Interpreter:
    try:
        # Not -I, which would hide a framework installed with `pip install --user`.
        done = process.capture(ctx, [executable, "-EBc", _PROBE], cwd=Path("/"), timeout=60)
        facts = json.loads(done.output.rstrip().rpartition("\n")[2])
        major, minor, micro = facts["version"]
    except (CommandError, ValueError, TypeError, KeyError) as error:
        raise ConfigError(
            f"{executable} is not a working Python",
            details=[error.message, *error.details[-5:]] if isinstance(error, CommandError) else (),
            hint="give a version such as 3.12, or the path of an interpreter that runs",
        ) from error
    if facts["kind"] != "CPython" or (major, minor) < _OLDEST:
        raise _unsupported(f"{executable} ({facts['kind']} {major}.{minor})")
    return Interpreter(
        executable=Path(facts["executable"]),
        version=(major, minor, micro),
        abi_tag=f"cp{major}{minor}{facts['threads']}",
        ext_suffix=facts["suffix"],
        include_dirs=tuple(dict.fromkeys(_base_includes(facts["include"]))),
        cflags=tuple(
            flag for flag in shlex.split(facts["cflags"]) if not re.fullmatch(r"-g(gdb)?\d?", flag)
        ),
        site_dirs=tuple(map(Path, dict.fromkeys(facts["site"]))),
    )


def _base_includes(folders: list[str]) -> list[str]:
    """Leave out an environment's own empty folder, whose name would differ between checkouts."""
    return [folder for folder in folders if os.path.exists(f"{folder}/pyconfig.h")] or folders[:1]


def _unsupported(what: str) -> ConfigError:
    oldest = ".".join(map(str, _OLDEST))
    return ConfigError(f"{what} is not supported", hint=f"use CPython {oldest} or later")
