"""Hands a plugin's script the same job budget and compiler cache that the engine would use."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterable

from msgspec.structs import replace

from polywheel._base import files, process, state
from polywheel._base.context import Context
from polywheel._compile import budget, caches, machine
from polywheel._compile.model import Graph

_LAUNCHER = """\
#!/bin/sh
# Written by polywheel. It keeps from the cache each compile that could get a wrong object there.
case "$*" in *=native*) exec "$@" ;; esac
case ${{1##*/}} in *nvcc*) {nvcc} ;; esac
exec {cache} "$@"
"""
# `nvcc -E` shows the code for one arch, and none of the host's. Its list of headers is complete.
_FOR_NVCC = {
    "ccache": """
  case " $* " in *" -MD "*) ;; *) exec "$@" ;; esac
  unset CCACHE_NODIRECT CCACHE_NODEPEND
  export CCACHE_DIRECT=1 CCACHE_DEPEND=1""",
    "sccache": 'exec "$@"',
}


def variables(ctx: Context, graph: Graph, inputs: Iterable[str]) -> dict[str, str]:
    room, device = machine.measure(), graph.compilers.device
    # The script's sources are unknown, so every job is taken to be of the costliest kind.
    memory = budget.expected_memory(device.language, False) if device else budget.GIB
    archs = max(1, device.arch_count) if device and device.compiler.family == "nvcc" else 0
    demands = [budget.Demand(memory, archs)] * (graph.speed.jobs or room.cpus)
    allowed = budget.allot(room, demands, graph.speed.jobs, ctx.count("NVCC_THREADS"))
    budget.announce(ctx, allowed)
    jobs = str(allowed.heavy_jobs)
    inherited = re.sub(r"(^|\s)(-j\s*\d*|--jobs\S*)(?=\s|$)", "", ctx.value("MAKEFLAGS") or "")
    found = {
        "MAX_JOBS": jobs,
        "CMAKE_BUILD_PARALLEL_LEVEL": jobs,
        "MAKEFLAGS": f"{inherited} -j{jobs}".strip(),
    }
    if archs:
        found["NVCC_THREADS"] = str(allowed.threads)
    return found | _cache_variables(ctx, graph, inputs)


def _cache_variables(ctx: Context, graph: Graph, inputs: Iterable[str]) -> dict[str, str]:
    launchers = replace(caches.find(ctx, graph), distcc=None)
    if launchers.cache is None:
        return {}
    # Going by the preprocessor's output, a cache cannot miss a header that shadows another.
    found = launchers.variables(ctx, graph) | {"CCACHE_NODIRECT": "1", "SCCACHE_DIRECT": "false"}
    # The caches know a compiler by its file, which may be a wrapper that never changes.
    host, device = graph.compilers, graph.compilers.device
    tools = (host.c.identity, host.cxx.identity, device and device.compiler.identity)
    key, folder = state.key_of(tools, sorted(inputs)), graph.work / "launchers"
    files.write(folder / key, key)
    hashed = filter(None, (ctx.value("CCACHE_EXTRAFILES"), str(folder / key)))
    found |= {"CCACHE_EXTRAFILES": os.pathsep.join(hashed), "SCCACHE_C_CUSTOM_CACHE_BUSTER": key}
    # The script's compiles cannot be tried again without the cache, so it is tried first.
    trial = graph.work / graph.name / "cache-trial.c"
    trial.parent.mkdir(parents=True, exist_ok=True)
    trial.write_text("int trial;\n")
    argv = [launchers.cache, *graph.compilers.c.argv, "-c", str(trial), "-o", f"{trial}.o"]
    done = process.capture(ctx.with_env(found), argv, check=False)
    if done.code:
        reason = done.errors.strip().partition("\n")[0]
        ctx.report.warn(f"going on without {launchers.kind}: {reason}")
        return {}
    launcher = folder / launchers.kind
    text = _LAUNCHER.format(nvcc=_FOR_NVCC[launchers.kind], cache=shlex.quote(launchers.cache))
    with files.replacing(launcher) as scratch:
        scratch.write_bytes(os.fsencode(text))
        scratch.chmod(0o755)
    names = [f"CMAKE_{language}_COMPILER_LAUNCHER" for language in ("C", "CXX", "CUDA", "HIP")]
    names.append("POLYWHEEL_COMPILER_LAUNCHER")
    return found | {name: ctx.value(name) or str(launcher) for name in names}
