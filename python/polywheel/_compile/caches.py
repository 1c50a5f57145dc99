"""Puts ccache, sccache or distcc in front of the compiler."""

from __future__ import annotations

import os
import re
from pathlib import Path

from msgspec import Struct

from polywheel._base import process
from polywheel._base.context import Context
from polywheel._base.errors import ConfigError, SdkError
from polywheel._compile.compilers import CACHES, words_of
from polywheel._compile.model import Graph
from polywheel._compile.recipes import Unit

_BROKEN = re.compile(r"^s?ccache: (error|encountered fatal error)", re.MULTILINE | re.IGNORECASE)
# No compiler gives these for a mistake in a source.
_DISTCC_FAILURES = range(100, 126)
_CRASHES = range(126, 128 + 65)
_REMOTE_SCHEMES = {
    "ccache": dict.fromkeys(("redis", "redis+unix", "http", "file"), "CCACHE_REMOTE_STORAGE"),
    "sccache": {
        **dict.fromkeys(("redis", "rediss"), "SCCACHE_REDIS"),
        **dict.fromkeys(("http", "https"), "SCCACHE_WEBDAV_ENDPOINT"),
    },
}


class Launchers(Struct, frozen=True):
    cache: str | None = None
    distcc: str | None = None
    workers: int = 0
    """How many compiles distcc can place at once."""

    @property
    def kind(self) -> str:
        return os.path.basename(self.cache or "")

    def variables(self, ctx: Context, graph: Graph) -> dict[str, str]:
        """Return what the cache needs for a whole build. The user's own choices stay."""
        wanted = {}
        if self.kind == "ccache":
            wanted = {"CCACHE_BASEDIR": str(graph.root), "CCACHE_IGNOREOPTIONS": "--threads=*"}
        elif self.kind == "sccache":
            wanted = {"SCCACHE_IGNORE_SERVER_IO_ERROR": "1"}
        wanted = {name: text for name, text in wanted.items() if not ctx.value(name)}
        remote = ctx.value("POLYWHEEL_REMOTE_CACHE")
        if remote and self.cache and not ctx.offline:
            schemes = _REMOTE_SCHEMES[self.kind]
            if remote.partition(":")[0] not in schemes:
                raise ConfigError(
                    f"POLYWHEEL_REMOTE_CACHE is not a URL that {self.kind} can use",
                    hint=f"start it with {' or '.join(f'{scheme}://' for scheme in schemes)}",
                )
            wanted[schemes[remote.partition(":")[0]]] = remote
        return wanted

    def prefix(self, unit: Unit, key: str, pch_is_named: bool) -> list[str]:
        """Return the words that go before a compiler. `key` is added to the cache's own."""
        recipe = unit.recipe
        remote = [self.distcc] if self.distcc and not recipe.on_device else []
        if not self.cache:
            return remote
        if self.kind == "sccache":
            return ["env", f"SCCACHE_C_CUSTOM_CACHE_BUSTER={key}", self.cache]
        settings = [f"COMPILERCHECK=string:{key}", f"STATSLOG={unit.output}.stats"]
        settings += [f"PREFIX={program}" for program in remote]
        # A miss then costs no run of the preprocessor. For HIP, clang lists too few headers.
        if recipe.language != "hip" and not remote:
            settings.append("DEPEND=1")
        if pch_is_named:
            settings += ["SLOPPINESS=pch_defines,time_macros", "PCH_EXTSUM=1"]
        return ["env", *(f"CCACHE_{setting}" for setting in settings), self.cache]

    def culprit(self, status: int, output: str) -> str | None:
        """Return `cache` or `distcc` if a compile failed for that rather than for its source."""
        if self.cache and (status in _CRASHES or _BROKEN.search(output)):
            return "cache"
        if self.distcc and (status in _DISTCC_FAILURES or status in _CRASHES):
            return "distcc"
        return None


def find(ctx: Context, graph: Graph) -> Launchers:
    cache = _cache(ctx, graph.speed.cache)
    if cache is None and graph.speed.cache == "auto" and ctx.value("POLYWHEEL_REMOTE_CACHE"):
        ctx.report.warn("POLYWHEEL_REMOTE_CACHE is set, but neither ccache nor sccache is on PATH")
    asked = ctx.switch("POLYWHEEL_DISTCC")
    if asked is None and "distcc" in map(os.path.basename, words_of(ctx, "CXX")[:-1]):
        asked = True
    if asked is False or not (asked or ctx.value("DISTCC_HOSTS")) or ctx.offline:
        return Launchers(cache)
    distcc = ctx.which("distcc")
    if distcc is None and asked:
        raise SdkError("distcc is not on PATH", hint="install it, or set POLYWHEEL_DISTCC=0")
    slots = process.capture(ctx, [distcc, "-j"], check=False).output.strip() if distcc else ""
    if not slots.isdigit() or not int(slots):
        ctx.report.warn("distcc is missing or DISTCC_HOSTS names no worker, so all compiles here")
        return Launchers(cache)
    # sccache has a cluster of its own, and cannot hand a compile to another launcher.
    usable = cache if Launchers(cache).kind == "ccache" else None
    return Launchers(usable, str(distcc), int(slots))


def _cache(ctx: Context, asked: str) -> str | None:
    if asked == "none":
        return None
    found = next(filter(None, map(ctx.which, CACHES if asked == "auto" else [asked])), None)
    if found is None and asked != "auto":
        raise SdkError(
            f"the compiler cache {asked} was not found",
            hint="install it, or set POLYWHEEL_COMPILER_CACHE=none",
        )
    return str(found) if found else None


def read_outcome(path: Path) -> set[str]:
    """Return the counters that ccache raised for one compile, and remove their file."""
    if not path.exists():
        return set()
    lines = path.read_text(errors="replace").splitlines()
    path.unlink()
    return {line for line in lines if not line.startswith("#")}
