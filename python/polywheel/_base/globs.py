"""Path patterns. Unlike the glob module's, they see dotfiles, and results are sorted."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

# One piece of a pattern: a wildcard, a set such as `[a-z]` or `[!0-9]`, or any other character.
_TOKEN = re.compile(r"\*\*/|\*\*|\*|\?|\[!?[^\]/]+\]|.", re.DOTALL)
# One member of a set: a character, or a range such as `a-z`.
_SET_MEMBER = re.compile(r"(.)(?:-(.))?", re.DOTALL)
_WILDCARD_START = re.compile(r"[*?\[]")
_WILDCARD_REGEXES = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
_NEVER_ENTERED = frozenset({".git", ".hg", ".nox", "__pycache__"})
# Counting down from here never reaches zero.
_ANY_DEPTH = -1


def walk(
    folder: str | Path,
    skip: Collection[str] = (),
    depth: int = _ANY_DEPTH,
    broken: list[str] | None = None,
) -> Iterator[str]:
    """Yield the files under a folder, relative to it, following symlinks but not their loops.

    `skip` holds absolute folders to leave out. `depth` limits how many levels are entered.
    Symlinks that lead nowhere are added to `broken`.
    """

    def visit(path: str, prefix: str, levels: int, ancestors: tuple[str, ...]) -> Iterator[str]:
        """Yield one folder's files. `ancestors` holds the real paths that a loop would lead to."""
        with os.scandir(path) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
        for entry in entries:
            name = prefix + entry.name
            if entry.is_file():
                yield name
            elif levels != 0 and entry.is_dir() and entry.name not in _NEVER_ENTERED:
                real_path = os.path.realpath(entry.path)
                if entry.path not in skip and real_path not in ancestors:
                    yield from visit(entry.path, f"{name}/", levels - 1, (*ancestors, real_path))
            elif broken is not None and not os.path.exists(entry.path):
                broken.append(name)

    return visit(os.path.abspath(folder), "", depth, (os.path.realpath(folder),))


def expand(root: Path, pattern: str, skip: Collection[str] = ()) -> list[str]:
    """Return the files that a pattern names, relative to `root` unless the pattern is absolute.

    A name that exists is taken as it is, whatever characters it holds. A folder means its files.
    """
    pattern = os.path.normpath(os.path.expanduser(pattern))
    literal = os.path.join(root, pattern)
    if os.path.isfile(literal):
        return [pattern]
    if os.path.isdir(literal):
        pattern = os.path.join(pattern, "**")

    prefix, rest = _split_at_last_folder(root, pattern)
    first_part = rest.partition("/")[0]
    if not _WILDCARD_START.search(first_part):
        return []  # It is a plain name, and nothing has it.
    depth = _ANY_DEPTH if "**" in rest else rest.count("/")
    regex = _compile(rest)
    names = walk(os.path.join(root, prefix), skip, depth)
    return sorted(prefix + name for name in names if regex.fullmatch(name))


def _split_at_last_folder(root: Path, pattern: str) -> tuple[str, str]:
    """Split `csrc/ops/*.cu` into `csrc/ops/`, the folders that exist, and `*.cu`, the rest."""
    parts = pattern.split("/")
    prefix = ""
    for index, part in enumerate(parts[:-1]):
        folder = "/".join(parts[: index + 1])
        if not os.path.isdir(os.path.join(root, folder)):
            return prefix, "/".join(parts[index:])
        if part != ".":
            prefix += f"{part}/"
    return prefix, parts[-1]


def matches(path: str, patterns: Iterable[str]) -> bool:
    """Say whether any pattern names this relative path or a folder that holds it."""
    for pattern in map(os.path.normpath, patterns):
        if _compile(pattern).fullmatch(path) or _compile(f"{pattern}/**").fullmatch(path):
            return True
    return False


@functools.lru_cache(maxsize=512)
def _compile(pattern: str) -> re.Pattern[str]:
    """Translate a path pattern into a regular expression."""
    regex = ""
    for token in _TOKEN.findall(pattern):
        if token in _WILDCARD_REGEXES:
            regex += _WILDCARD_REGEXES[token]
        elif len(token) == 1:
            regex += re.escape(token)
        else:
            regex += _set_regex(token[1:-1])
    return re.compile(regex, re.DOTALL)


def _set_regex(members: str) -> str:
    """Translate what stands between the brackets of a set, such as `a-z` or `!0-9`."""
    negation = ""
    if members.startswith("!") and members != "!":
        negation = "^"
        members = members[1:]
    ranges = ""
    for first, last in _SET_MEMBER.findall(members):
        # `re` refuses a backward range such as `z-a`, so it stands for its first character.
        ranges += f"{re.escape(first)}-{re.escape(max(first, last))}"
    # No set matches the separator, even if it is negated or a range of it spans `/`.
    return f"(?!/)[{negation}{ranges}]"
