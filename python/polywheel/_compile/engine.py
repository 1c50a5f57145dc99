"""The engine's two entry points. A build with no change loads little more than this module."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable

from polywheel._base import state
from polywheel._base.context import Context
from polywheel._compile.facts import Seal
from polywheel._compile.model import Graph

_VARIABLES = (
    *("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH", "LD_RUN_PATH"),
    *("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "HIPCC_COMPILE_FLAGS_APPEND", "SOURCE_DATE_EPOCH"),
)


def build(ctx: Context, graph: Graph, starting: Callable[[str], None]) -> str | None:
    """Bring every binary up to date. Return what was done, or None if nothing had to be."""
    # The host's name is here for -march=native in a folder that several machines share.
    variables = [ctx.env.get(name) for name in _VARIABLES]
    key = state.key_of(state.own_code(), graph, variables, os.uname().nodename)
    seal_file = graph.work / graph.name / "compile-seal.json"
    seal = state.load(ctx, seal_file, Seal)
    if seal and seal.holds(key):
        return None

    from polywheel._compile.update import update

    return update(ctx, graph, starting, seal_file, key)


def script_variables(ctx: Context, graph: Graph, inputs: Iterable[str] = ()) -> dict[str, str]:
    """Return the job budget and the compiler cache for a plugin's script, and say what they are.

    `inputs` names the script's files. A new one may shadow a header, so it changes the cache's key.
    """
    from polywheel._compile.scripts import variables

    return variables(ctx, graph, inputs)
