"""What the last build of a target did, kept for the report."""

from __future__ import annotations

from msgspec import Struct, field

TIMELINE = "timeline.json"


class Span(Struct, frozen=True):
    label: str
    kind: str
    """`compile`, `link` or `precompile`."""
    output: str
    needs: tuple[str, ...]
    start: float
    end: float
    memory: int
    reason: str
    failed: bool = False
    cache_hit: bool = False
    precompiled: bool = False
    language: str = ""

    @property
    def seconds(self) -> float:
        return self.end - self.start


class Timeline(Struct):
    target: str
    compiler: str
    cpus: int
    jobs: int
    jobs_were_given: bool
    cache: str
    pch: bool
    unity: bool
    uses_framework_headers: bool
    spans: list[Span] = field(default_factory=list)
