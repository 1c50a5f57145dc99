"""Finds whether a source may have an umbrella header included ahead of its first line.

The real preprocessor reads the source with each umbrella replaced by a marker. That takes a small
part of a second, and shows exactly which ones it reaches and what it does before them.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Container, Iterable

from msgspec import Struct

MARKER = "polywheel_reaches"

_LINE_MARK = re.compile(r'^# (\d+) "(.*)"([ \d]*)\n', re.MULTILINE)
_MACRO = re.compile(r"^#(?:define|undef) (\w+)", re.MULTILINE)
_CONDITION = re.compile(r"^[ \t]*#[ \t]*(?:if|elif)\w*((?:.*\\\n)*.*)", re.MULTILINE)
_NOT_CODE = re.compile(r"""^#.*|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'""", re.MULTILINE)
_PRAGMA = re.compile(r"^#\s*pragma(?! +(?:once|(?:GCC|clang) diagnostic|message))", re.MULTILINE)
_SEPARATORS = bytes(c if chr(c).isalnum() or c == ord("_") else 32 for c in range(128)) + b" " * 128
# Declarations that the framework's templates could pick up, or must not see.
_VISIBLE = re.compile(r"\b(operator|namespace\s+(std|c10|at|torch|pybind11|paddle|phi))\b")


class Umbrella(Struct, frozen=True):
    """What one umbrella header does when it is read first."""

    reads: Container[str]
    defines: Container[str]
    vocabulary: Container[str]
    builtin_dirs: tuple[str, ...]
    """Those of the compiler that read it."""

    def mentions(self, name: str) -> bool:
        return name in self.vocabulary

    def tests(self, name: str) -> bool:
        return f"?{name}" in self.vocabulary


def vocabulary(texts: Iterable[bytes]) -> str:
    """Return every word of some headers, and again after a `?` if a condition has it."""
    words: set[bytes] = set()
    for text in texts:
        words.update(text.translate(_SEPARATORS).split())
        conditions = " ".join(_CONDITION.findall(text.decode("latin-1"))).encode("latin-1")
        words.update(b"?" + word for word in conditions.translate(_SEPARATORS).split())
    return b"\n".join(sorted(words)).decode()


def marker(header: str) -> str:
    return f'{MARKER} "{header}"\n'


def obstacle(
    before: str, umbrella: Umbrella, trusted: tuple[str, ...], read: Callable[[str], str]
) -> str | None:
    """Say what in the preprocessed text `before` an umbrella keeps it from being read first.

    `trusted` holds the starts of paths whose headers may come in any order with it.
    """
    defined: set[str] = set()
    own: dict[str, int] = {}
    code = []
    parts = _LINE_MARK.split(before)
    for line, path, flags, text in zip(*(parts[at::4] for at in (1, 2, 3, 4)), strict=True):
        path = _unquoted(path)
        names = _MACRO.findall(text)
        defined.update(names)
        if path.startswith(("<", *trusted)) or path in umbrella.reads:
            continue
        system = "3" in flags.split()
        # A system header keeps clear of others' words, so only conditions can be affected.
        for name in filter(umbrella.tests if system else umbrella.mentions, names):
            # libc's headers settle among themselves which declares what, in any order.
            settled = name.startswith("_") or name in umbrella.defines
            if not (settled and path.startswith(umbrella.builtin_dirs)):
                return f"{path} sets {name} first"
        if not system:
            if _PRAGMA.search(text):
                return f"{path} has a pragma first"
            own[path] = max(own.get(path, 0), int(line) + text.count("\n"))
            code.append(_NOT_CODE.sub("", text))
    declared = "".join(code)
    if declared.count("{") != declared.count("}"):
        return "it is included inside braces"
    if visible := _VISIBLE.search(declared):
        return f"`{visible[0]}` comes before it"
    for path, last in own.items():
        tested = " ".join(_CONDITION.findall("\n".join(read(path).split("\n")[:last])))
        for name in re.findall(r"\w+", tested):
            if name in umbrella.defines and name not in defined:
                return f"{path} tests {name} before the framework defines it"
    return None


def _unquoted(path: str) -> str:
    """Undo a line mark's escapes: clang writes other than ASCII in octal."""
    if "\\" in path:
        raw = path.encode(errors="surrogateescape").decode("unicode_escape")
        path = raw.encode("latin-1", errors="replace").decode(errors="surrogateescape")
    return path.removeprefix("./")
