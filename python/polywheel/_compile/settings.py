"""The speed settings of one run: a flag, else a variable, else the config."""

from __future__ import annotations

import os

from polywheel._base.context import Context
from polywheel._base.errors import ConfigError
from polywheel._compile.compilers import CACHES
from polywheel._compile.model import Speed


def speed(
    ctx: Context, jobs: int | None, pch: bool = True, unity: bool = False, cache: str = "auto"
) -> Speed:
    pch_switch, unity_switch = ctx.switch("POLYWHEEL_PCH"), ctx.switch("POLYWHEEL_UNITY")
    return Speed(
        jobs=jobs or ctx.count("POLYWHEEL_JOBS") or ctx.count("MAX_JOBS"),
        pch=pch if pch_switch is None else pch_switch,
        unity=unity if unity_switch is None else unity_switch,
        cache=_cache(ctx, cache),
    )


def _cache(ctx: Context, configured: str) -> str:
    asked = ctx.value("POLYWHEEL_COMPILER_CACHE")
    if asked is None:
        launcher = (ctx.value("CXX") or ctx.value("CC") or "").partition(" ")[0]
        return launcher if os.path.basename(launcher) in CACHES else configured
    if asked.lower() in ("auto", "none", *CACHES):
        return asked.lower()
    if os.path.basename(asked) in CACHES:
        return str(ctx.expand(asked))
    try:
        return "auto" if ctx.switch("POLYWHEEL_COMPILER_CACHE") else "none"
    except ConfigError:
        raise ConfigError(
            f"POLYWHEEL_COMPILER_CACHE={asked} is not a compiler cache",
            hint="use auto, none, ccache, sccache, or the path of one of those two",
        ) from None
