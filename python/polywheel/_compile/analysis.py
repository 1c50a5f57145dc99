"""Reads a timeline for its critical path, and for the setting that would shorten it most."""

from __future__ import annotations

from msgspec import Struct

from polywheel._compile.timeline import Span, Timeline

# The share of a framework source's compile that each setting saves, roughly, on torch's headers.
_PCH_SAVES = 0.45
_CLANG_SAVES = 0.5
_WORTH_TELLING = 0.1
_VARIABLES = {
    "pch = true": "POLYWHEEL_PCH=1",
    'compiler = "clang"': "POLYWHEEL_COMPILER=clang",
    "unity = true": "POLYWHEEL_UNITY=1",
}


class Advice(Struct, frozen=True):
    setting: str
    why: str
    seconds: float = 0

    @property
    def spelled(self) -> str:
        """The setting with its variable, as a project that uses the drop-in has no table."""
        variable = _VARIABLES.get(self.setting)
        return f"{self.setting} (or {variable})" if variable else self.setting


def wall_seconds(timeline: Timeline) -> float:
    return max((span.end for span in timeline.spans), default=0)


def critical_path(timeline: Timeline) -> list[Span]:
    """Return the longest chain of jobs that each needed the one before. No job count beats it."""
    chains: dict[str, list[Span]] = {}
    for span in sorted(timeline.spans, key=lambda span: (span.end, span.kind == "link")):
        before = (chains[need] for need in span.needs if need in chains)
        chains[span.output] = [*max(before, key=seconds_of, default=[]), span]
    return max(chains.values(), key=seconds_of, default=[])


def seconds_of(spans: list[Span]) -> float:
    return sum(span.seconds for span in spans)


def advise(timeline: Timeline) -> Advice:
    wall = wall_seconds(timeline)
    best = max(_estimates(timeline), key=lambda advice: advice.seconds, default=None)
    if best and best.seconds > _WORTH_TELLING * wall:
        return best
    if not timeline.cache:
        why = "With it on PATH, a new checkout or an old branch is not compiled again."
        return Advice("ccache", why)
    return Advice("none", "No setting would shorten this build by much.")


def _estimates(timeline: Timeline) -> list[Advice]:
    wall, work = wall_seconds(timeline), seconds_of(timeline.spans)
    floor = seconds_of(critical_path(timeline))
    compiled = {s.output: s for s in timeline.spans if s.kind == "compile" and not s.cache_hit}
    host = [span for span in compiled.values() if span.language == "c++"]
    share = wall / work if work else 0
    found = []
    if timeline.jobs_were_given and timeline.jobs < timeline.cpus:
        why = f"The build was held to {timeline.jobs} of {timeline.cpus} CPUs."
        saved = wall - max(floor, work / timeline.cpus)
        found.append(Advice(f"MAX_JOBS={timeline.cpus}", why, saved))
    if timeline.uses_framework_headers and not timeline.pch:
        why = "Every source parsed the framework's headers for itself."
        found.append(Advice("pch = true", why, _PCH_SAVES * seconds_of(host) * share))
    elif timeline.uses_framework_headers and timeline.compiler.startswith("gcc"):
        why = "clang keeps the framework's templates instantiated in its precompiled header."
        found.append(Advice('compiler = "clang"', why, _CLANG_SAVES * seconds_of(host) * share))
    if not timeline.unity:
        repeated = 0.0
        for link in timeline.spans:
            times = [compiled[need].seconds for need in link.needs if need in compiled]
            # The quickest source is little more than the headers, which a batch reads once.
            repeated += min(times) * (len(times) - 1) * 0.8 if times else 0
        why = "Sources of one extension each paid for the same headers. A batch pays once."
        hosted = seconds_of(host) / (seconds_of(list(compiled.values())) or 1)
        found.append(Advice("unity = true", why, min(repeated * share * hosted, wall - floor)))
    device = [span for span in compiled.values() if span.language in ("cuda", "hip")]
    if device:
        why = "Device code is compiled once for each arch. While developing, build only yours."
        found.append(Advice("--arch native", why, seconds_of(device) * share / 2))
    return found
