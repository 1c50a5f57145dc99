"""Reads `#include` lines, to learn what sources need before any compiler runs."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

_COMMENT = re.compile(r'("(?:\\.|[^"\\\n])*")|//[^\n]*|/\*.*?\*/', re.DOTALL)
_DIRECTIVE = re.compile(r'^[ \t]*#[ \t]*(?:(if)|(endif)|include[ \t]*[<"]([^>"\n]+))', re.MULTILINE)
_GUARD = re.compile(r"\A\s*#\s*ifndef\s+(\w+)\s*#\s*define\s+\1\b")


def includes(path: str | Path) -> Iterator[tuple[str, bool]]:
    """Yield each header that a file names, and whether it is included on no condition."""
    text = Path(path).read_text(encoding="utf-8-sig", errors="replace")
    text = _COMMENT.sub(lambda match: match[1] or "", text)
    depth = -1 if _GUARD.match(text) else 0
    for opens, closes, header in _DIRECTIVE.findall(text):
        depth += bool(opens) - bool(closes)
        if header:
            yield header, depth <= 0


def reach(
    root: Path, sources: Iterable[str], include_dirs: Sequence[str], *, certain: bool = False
) -> tuple[dict[str, list[str]], set[str]]:
    """Follow includes through the project's own files.

    Return each file with the headers that it names, and every path that was tried: a new file
    at one of those would change the answer. With `certain`, conditional includes are left out.
    """
    files: dict[str, list[str]] = {}
    waiting = [os.path.normpath(root / source) for source in sources]
    tried = set(waiting)
    folders = [str(root / folder) for folder in include_dirs]
    while waiting:
        path = waiting.pop()
        if path in files or not os.path.isfile(path):
            continue
        files[path] = [header for header, always in includes(path) if always or not certain]
        for header in files[path]:
            for folder in (os.path.dirname(path), *folders):
                candidate = os.path.normpath(os.path.join(folder, header))
                if Path(candidate).is_relative_to(root):
                    tried.add(candidate)
                    if os.path.isfile(candidate):
                        waiting.append(candidate)
                        break
    return files, tried
