"""What a process needs in order to load a target's code: variables, and ASan's set-up."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path

from polywheel._base import files
from polywheel._base.context import Context
from polywheel._compile.compilers import sanitizer_runtime
from polywheel._envs import venvs
from polywheel._envs.activation import activate, prepend
from polywheel._envs.model import Environment
from polywheel._plan.model import Target
from polywheel._plan.wheel_names import backend_variable


def variables(
    ctx: Context, target: Target, environment: Environment, given: Mapping[str, str]
) -> dict[str, str]:
    env = activate(given, environment)
    # Bytecode is kept, since torch is slow without it, but not among the user's sources.
    env.pop("PYTHONDONTWRITEBYTECODE", None)
    env["PYTHONPYCACHEPREFIX"] = str(venvs.bytecode_folder(ctx))
    folders = [*target.backend.runtime_dirs]
    folders += [path for item in target.features if item.enabled for path in item.runtime_dirs]
    env = prepend(env, "LD_LIBRARY_PATH", folders)
    # Once it is named, the loader takes a backend even where none of its devices is seen.
    if name := backend_variable(target.project):
        env[name] = target.backend.name
    if target.mode.sanitize:
        env = prepend(env, "LD_PRELOAD", sanitizer_runtime(ctx, target.graph.compilers))
        # pytest holds a test's stderr and loses it when ASan ends the process, hence the file.
        # CPython never frees all that it allocates, and CUDA maps memory in ASan's gap.
        log = files.fresh_folder(_reports_folder(target)) / "asan"
        quote = "'" if '"' in str(log) else '"'
        options = f"detect_leaks=0:protect_shadow_gap=0:log_path={quote}{log}{quote}"
        env["ASAN_OPTIONS"] = ":".join(filter(None, [options, ctx.value("ASAN_OPTIONS")]))
        env["PYTHONMALLOC"] = "malloc"
    return env


def show_sanitizer_reports(ctx: Context, target: Target) -> list[str]:
    """Show what ASan wrote during the last run, and return its one-line summaries."""
    folder = _reports_folder(target)
    if not target.mode.sanitize or not folder.is_dir():
        return []
    texts = [(folder / name).read_text(errors="replace") for name in sorted(os.listdir(folder))]
    lines = [line for text in texts for line in text.partition("Shadow bytes")[0].splitlines()]
    for line in lines:
        ctx.report.output(line)
    return list(dict.fromkeys(line for line in lines if line.startswith("SUMMARY:")))


def _reports_folder(target: Target) -> Path:
    return target.work / "logs" / "sanitizer"
