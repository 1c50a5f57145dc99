"""Writes the ninja graph, runs ninja, and reports each job as it ends."""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from polywheel._base import files, process
from polywheel._base.context import Context
from polywheel._base.errors import BuildError
from polywheel._base.programs import own_program
from polywheel._compile.sampler import Sampler

# With `generator` and order-only inputs, a job runs only if its output is missing. Neither
# timestamps nor ninja's logs have a say, so neither can be wrong.
_PREAMBLE = """\
# Written by polywheel, which decides by content what is stale and removes it before ninja runs.
ninja_required_version = 1.11
bar = |
rule run
  command = polywheel_job=$id; read began _ </proc/uptime; echo "::polywheel $id"; $script; $
      status=$$?; read ended _ </proc/uptime; $
      printf '\\n::polywheel %s %s %s %s\\n' $id $$status $$began $$ended; exit $status
  description = $label
  generator = 1
"""
_MARK = re.compile(r"::polywheel (\d+)(?: (\d+) ([\d.]+) ([\d.]+))?")
_NEWLINE = "POLYWHEEL_NEWLINE"


class Edge(Struct, frozen=True):
    label: str
    output: str
    script: str
    needs: Sequence[str] = ()
    pool: str = ""
    optional: bool = False
    """Its failure does not stop the jobs that come after it."""


class Result(Struct, frozen=True):
    edge: Edge
    status: int
    lines: list[str]
    began: float
    ended: float
    memory: int


def shell(argv: Iterable[str]) -> str:
    """Quote a command. A ninja file cannot hold a line break, so a variable stands in for one."""
    return shlex.join(argv).replace("\n", f"'\"${_NEWLINE}\"'")


def write(path: Path, edges: Sequence[Edge], pools: Mapping[str, int]) -> None:
    """Write the graph. Among jobs that are equally far from the end, ninja takes them in order."""
    lines = [_PREAMBLE, f"builddir = {_text(str(path.parent))}"]
    lines += [f"pool {name}\n  depth = {depth}" for name, depth in pools.items()]
    for number, edge in enumerate(edges):
        needs = " || " + " ".join(map(_path, edge.needs)) if edge.needs else ""
        lines.append(
            f"build {_path(edge.output)}: run{needs}\n  id = {number}\n"
            f"  label = {_text(edge.label)}\n  script = {_text(edge.script)}\n"
            f"  status = {'0' if edge.optional else '$$status'}"
            + (f"\n  pool = {edge.pool}" if edge.pool else "")
        )
    files.write(path, "\n".join(lines) + "\n")


def _text(text: str) -> str:
    return text.replace("$", "$$")


def _path(path: str) -> str:
    return _text(path).replace(" ", "$ ").replace(":", "$:").replace("|", "${bar}")


def run(
    ctx: Context,
    root: Path,
    path: Path,
    edges: Sequence[Edge],
    jobs: int,
    finished: Callable[[Result], None],
    only: Sequence[str] = (),
) -> None:
    """Run a written graph until it is built or a job fails."""
    for name in (".ninja_log", ".ninja_deps", ".ninja_lock"):
        files.remove(path.with_name(name))
    lines: list[str] = []
    statuses = []

    def on_line(line: str) -> None:
        mark = _MARK.fullmatch(line)
        if mark is None:
            lines.append(line)
            return
        if mark[2]:
            number = int(mark[1])
            statuses.append(int(mark[2]))
            said = "\n".join(lines).strip("\n").splitlines()
            peak = sampler.peaks.get(number, 0)
            finished(
                Result(edges[number], int(mark[2]), said, float(mark[3]), float(mark[4]), peak)
            )
        lines.clear()

    argv: process.Argv = [
        own_program(ctx, "ninja"),
        "--quiet",
        "-f",
        path,
        "-j",
        str(jobs),
        "--",
        *only,
    ]
    env = {**ctx.env, _NEWLINE: "\n"}
    with Sampler() as sampler:
        # The caller logs each job, so the marks between them stay out of the log.
        quiet = ctx.changed(log=None)
        done = process.run(quiet, argv, cwd=root, env=env, check=False, on_line=on_line)
    if done.code and not any(statuses):
        raise BuildError(
            f"ninja {process.describe_exit(done.code)}",
            details=[line for line in lines if line.startswith("ninja:")] or lines[-20:],
            hint="run the build again; what was finished is kept",
        )
