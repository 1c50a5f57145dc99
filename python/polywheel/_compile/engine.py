"""The engine's entry points.

A build with no change ends in `build`, so the rest of the engine is imported only past that point.
"""

from __future__ import annotations

import platform
from collections.abc import Callable, Iterable
from pathlib import Path

from polywheel._base import state
from polywheel._base.context import Context
from polywheel._compile import drivers
from polywheel._compile.dependencies import build_log
from polywheel._compile.model import Graph

# The variables that any compiler or linker reads by itself.
_COMMON_VARIABLES = (
    "CPATH",
    "C_INCLUDE_PATH",
    "CPLUS_INCLUDE_PATH",
    "LIBRARY_PATH",
    "LD_RUN_PATH",
    "SOURCE_DATE_EPOCH",
)


def build(ctx: Context, graph: Graph, starting: Callable[[str], None]) -> str | None:
    """Bring every binary up to date. Return what was done, or None if nothing had to be.

    `starting` is called with the reason, before any job runs.
    """
    variables = [ctx.env.get(name) for name in (*_COMMON_VARIABLES, *drivers.device_variables())]
    # The machine's name is here for -march=native in a folder that several machines share.
    graph_key = state.key_of(state.own_code(), graph, variables, platform.node())
    if build_log.nothing_changed(ctx, graph, graph_key):
        return None

    from polywheel._compile.update import update

    return update(ctx, graph, graph_key, starting)


def script_variables(ctx: Context, graph: Graph, inputs: Iterable[str] = ()) -> dict[str, str]:
    """Return the job budget and the compiler cache for a plugin's script, and say what they are.

    `inputs` names the script's files. A new one may shadow a header, so it changes the cache's key.
    """
    from polywheel._compile.run.scripts import variables

    return variables(ctx, graph, inputs)


def sanitizer_runtime(ctx: Context, graph: Graph) -> tuple[Path, ...]:
    """Return the libraries to preload into a Python that imports the graph's sanitized binaries."""
    return drivers.host_driver(graph.compilers.cxx).sanitizer_runtime(ctx, graph.platform)
