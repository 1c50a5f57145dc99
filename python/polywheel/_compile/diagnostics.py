"""Reads what a compiler said."""

from __future__ import annotations

import os
import re
from pathlib import Path

_PLACE = re.compile(
    r"(In file included from |\s+from |)([^\s/].*?)(?=:\d+[:,]|\(\d+\):|: In |: At )"
)
_STARVED = re.compile(
    r"Killed signal terminated program|unable to execute command: Killed|died due to signal 9"
    r"|^Killed$|: out of memory|virtual memory exhausted|Catastrophic error: out of memory"
    r"|Compiler killed by signal 9",
    re.MULTILINE,
)
_BAD_PCH = re.compile(r"error.*(PCH|precompiled (header|file)|AST file|\.[gp]ch\b)")
_KILLED_STATUS = 128 + 9
# ccache passes a compiler's death on as -1 or -9, and says nothing.
_KILLED_BEHIND_CACHE = (256 - 1, 256 - 9)


def with_full_path(root: Path, line: str) -> str:
    """Name a diagnostic's file in full, so that an editor opens it from any folder."""
    place = _PLACE.match(line)
    if place is None or not os.path.isfile(root / place[2]):
        return line
    return place[1] + os.path.abspath(root / place[2]) + line[place.end() :]


def ran_out_of_memory(status: int, output: str) -> bool:
    unexplained = status in _KILLED_BEHIND_CACHE and not output
    return unexplained or status == _KILLED_STATUS or bool(_STARVED.search(output))


def blames_pch(output: str) -> bool:
    return bool(_BAD_PCH.search(output))
