"""Brings compiler flags to one spelling, so that respelling a setting recompiles nothing."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from msgspec import Struct

from polywheel._base.flags import Flags

_FOLDER_FLAGS = ("-iquote", "-I", "-isystem", "-idirafter")
_SORTED_OUT = re.compile(r"(-[DUI]|-iquote|-isystem|-idirafter)=?(.*)", re.DOTALL)
_THREADS = re.compile(r"(?:--threads|-t)=?(\d*)")
# The next word belongs to these, however much it looks like a flag of its own.
_HANDING_ON = re.compile(r"-X[\w-]+|--?(compiler|ptxas|linker|nvlink)-options|-mllvm|-include")
# nvcc also takes these with a blank before the value. Joined, they are moved and dropped whole.
_NVCC_VALUED = re.compile(r"-O|-Werror|-ftz|-fmad|-ftemplate-[\w-]+")
_LAST_WINS = re.compile(r"(-O)(?:\d?|[szg]|fast)|-?(-std=).*")
_WRITES = re.compile(r"-(Map|dependency-file|fopt-info|fdump-|ftime-trace)")
_OURS = ("-MD", "-MMD", "-MP", "-c", "-fPIC", "-pipe")


class Options(Struct, frozen=True):
    folders: tuple[tuple[str, str], ...]
    """Each include folder with its flag, in the order of search."""
    macros: dict[str, str]
    """Each macro's name with the flag that has the last word on it."""
    rest: tuple[str, ...]
    threads: int | None
    """nvcc's `--threads`, which changes no result."""


def inside(root: Path, path: str | Path) -> str:
    """Spell a path relative to the project if it lies there, and in full otherwise."""
    text = os.fspath(path)
    if ".." in text:  # Through a link, the parent is not the one that the spelling suggests.
        whole = os.path.join(root, text)
        if os.path.realpath(whole) != os.path.realpath(os.path.normpath(whole)):
            text = os.path.realpath(whole)
    text, top = os.path.normpath(text), os.fspath(root)
    text = "." if text == top else text.removeprefix(top + "/")
    return "./" + text if text.startswith(("-", "@")) else text


def canonical(root: Path, flags: Flags, raw: Sequence[str], *, nvcc: bool = False) -> Options:
    """Merge the structured flags with one language's raw ones, which come last."""
    folders: dict[str, list[str]] = {flag: [] for flag in _FOLDER_FLAGS}
    folders["-I"] += flags.include_dirs
    folders["-isystem"] += flags.system_include_dirs
    macros = [*(("-D", text) for text in flags.defines), *(("-U", t) for t in flags.undefines)]
    rest: list[tuple[str, ...]] = []
    threads = None
    words = iter(raw)
    for word in words:
        if _HANDING_ON.fullmatch(word):
            rest.append((word, next(words, "")))
        elif nvcc and _NVCC_VALUED.fullmatch(word):
            rest.append((f"{word}{'=' * (word != '-O')}{next(words, '')}",))
        elif nvcc and (match := _THREADS.fullmatch(word)):
            count = match[1] or next(words, "")
            threads = (int(count) or os.cpu_count()) if count.isdigit() else None
        elif match := _SORTED_OUT.fullmatch(word):
            value = match[2] or next(words, "")
            if match[1] in folders:
                folders[match[1]].append(value)
            else:
                macros.append((match[1], value))
        elif word not in _OURS:
            rest.append((word,))
    listed = ((flag, inside(root, path)) for flag in _FOLDER_FLAGS for path in folders[flag])
    return Options(
        tuple(dict.fromkeys(listed)), macro_flags(macros), tuple(_last_wins(rest)), threads
    )


def macro_flags(macros: Iterable[tuple[str, str]]) -> dict[str, str]:
    last = {}
    for flag, text in macros:
        name = re.split("[=(]", text, maxsplit=1)[0]
        last[name] = flag + (text[:-2] if text == f"{name}=1" else text)
    return dict(sorted(last.items()))


def _last_wins(groups: list[tuple[str, ...]]) -> Iterator[str]:
    """Drop each flag that a later one overrides or repeats, and put -O and -std first."""
    leading: dict[str, str] = {}
    kept: dict[object, tuple[str, ...]] = {}
    for place, group in enumerate(groups):
        if match := _LAST_WINS.fullmatch(group[0]):
            leading[match[1] or match[2]] = group[0]
        else:
            name = group if re.fullmatch(r"-[fW][^,]*", group[0]) else place
            kept.pop(name, None)
            kept[name] = group
    yield from sorted(leading.values())
    for group in kept.values():
        yield from group


def files_named(root: Path, words: Iterable[str]) -> list[str]:
    """Return the files that flags name, such as a version script or a response file."""
    read = (word for word in words if not _WRITES.search(word))
    parts = (part for word in read for part in (word, *re.split("[=,@]", word)))
    names = dict.fromkeys(part for part in parts if part and not part.startswith("-"))
    return [inside(root, name) for name in names if os.path.isfile(os.path.join(root, name))]
