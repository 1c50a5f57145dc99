"""Path patterns. Unlike the glob module's, they see dotfiles, and results are sorted."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

_TOKEN = re.compile(r"\*\*/|\*\*|\*|\?|\[!?[^\]/]+\]|.", re.DOTALL)
_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
_NEVER_ENTERED = frozenset({".git", ".hg", ".nox", "__pycache__"})


def walk(
    folder: str | Path, skip: Collection[str] = (), depth: int = -1, broken: list[str] | None = None
) -> Iterator[str]:
    """Yield the files under a folder, relative to it, following links but not loops.

    `skip` holds absolute folders to leave out. `depth` limits how many folders are entered.
    Links that lead nowhere are added to `broken`.
    """

    def visit(path: str, prefix: str, left: int, above: tuple[str, ...]) -> Iterator[str]:
        with os.scandir(path) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
        for entry in entries:
            if entry.is_file():
                yield prefix + entry.name
            elif left and entry.is_dir() and entry.name not in _NEVER_ENTERED:
                real = os.path.realpath(entry.path)
                if entry.path not in skip and real not in above:
                    yield from visit(entry.path, f"{prefix}{entry.name}/", left - 1, (*above, real))
            elif broken is not None and not os.path.exists(entry.path):
                broken.append(prefix + entry.name)

    return visit(os.path.abspath(folder), "", depth, (os.path.realpath(folder),))


def expand(root: Path, pattern: str, skip: Collection[str] = ()) -> list[str]:
    """Return the files that a pattern names, relative to `root` unless it is absolute.

    A name that exists is taken as it is, whatever characters it holds. A folder means its files.
    """
    pattern = os.path.normpath(os.path.expanduser(pattern))
    literal = os.path.join(root, pattern)
    if os.path.isfile(literal):
        return [pattern]
    parts = os.path.join(pattern, "**").split("/") if os.path.isdir(literal) else pattern.split("/")
    fixed = 0
    while fixed < len(parts) - 1 and os.path.isdir(
        os.path.join(root, "/".join(parts[: fixed + 1]))
    ):
        fixed += 1
    base = "".join(f"{part}/" for part in parts[:fixed] if part != ".")
    rest = "/".join(parts[fixed:])
    if not re.search(r"[*?\[]", parts[fixed]):
        return []
    wanted = _compiled(rest).fullmatch
    names = walk(os.path.join(root, base), skip, -1 if "**" in rest else rest.count("/"))
    return sorted(base + name for name in names if wanted(name))


def matches(path: str, patterns: Iterable[str]) -> bool:
    """Say whether any pattern names this relative path or a folder that holds it."""
    return any(
        _compiled(pattern + tail).fullmatch(path)
        for pattern in map(os.path.normpath, patterns)
        for tail in ("", "/**")
    )


@functools.lru_cache(maxsize=512)
def _compiled(pattern: str) -> re.Pattern[str]:
    def translate(token: str) -> str:
        if len(token) > 2 and token[0] == "[":
            negated = token[1] == "!" and len(token) > 3
            ranges = re.findall(r"(.)(?:-(.))?", token[1 + negated : -1], re.DOTALL)
            body = "".join(f"{re.escape(low)}-{re.escape(max(low, high))}" for low, high in ranges)
            return f"(?!/)[{'^' * negated}{body}]"
        return _WILDCARDS.get(token) or re.escape(token)

    return re.compile("".join(map(translate, _TOKEN.findall(pattern))), re.DOTALL)
