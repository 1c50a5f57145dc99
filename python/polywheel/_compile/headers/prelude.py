"""Finds whether a source may have an umbrella header included ahead of its first line.

An umbrella header is one that includes much of a framework. A precompiled one is read before
anything else, so it must not matter what the source does first: its *prelude*.

The real preprocessor reads the source with each umbrella replaced by a marker. That takes a small
part of a second, and shows exactly which ones it reaches and what it does before them.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Container, Iterable, Iterator

from msgspec import Struct

# The preprocessor's note of where the following text comes from: `# LINE "PATH" FLAGS`.
_LINE_MARKER = re.compile(r'^# (\d+) "(.*)"([ \d]*)\n', re.MULTILINE)
_SYSTEM_HEADER_FLAG = "3"
_MACRO = re.compile(r"^#(?:define|undef) (\w+)", re.MULTILINE)
# The condition of an #if, #ifdef, #ifndef or #elif, with its continuation lines.
_CONDITION = re.compile(r"^[ \t]*#[ \t]*(?:if|elif)\w*((?:.*\\\n)*.*)", re.MULTILINE)
# Directives, strings and character literals.
_NOT_CODE = re.compile(r"""^#.*|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'""", re.MULTILINE)
# Any pragma but those that cannot change the meaning of later code.
_PRAGMA = re.compile(r"^#\s*pragma(?! +(?:once|\w+ diagnostic|message))", re.MULTILINE)
# Declarations that the framework's templates could pick up, or must not see.
_VISIBLE = re.compile(r"\b(operator|namespace\s+(std|c10|at|torch|pybind11|paddle|phi))\b")
# A table for `bytes.translate` that turns all but the characters of identifiers into blanks.
_BLANK_NON_WORDS = re.sub(rb"\W", b" ", bytes(range(256)))
# In a vocabulary, this precedes a word that occurs in a condition.
_TESTED = "?"


class Umbrella(Struct, frozen=True):
    """What one umbrella header does when it is read first."""

    files: Container[str]
    defines: Container[str]
    vocabulary: Container[str]
    """The lines that `vocabulary` gives for its files."""
    builtin_dirs: tuple[str, ...]
    """The include folders of the compiler that read it."""

    def mentions(self, name: str) -> bool:
        """Say whether a word occurs anywhere in its files."""
        return name in self.vocabulary

    def tests(self, name: str) -> bool:
        """Say whether a word occurs in one of its preprocessor conditions."""
        return _TESTED + name in self.vocabulary


class _Section(Struct, frozen=True):
    """A stretch of preprocessed text that comes from one file."""

    path: str
    first_line: int
    is_system: bool
    text: str


def vocabulary(texts: Iterable[bytes]) -> str:
    """Return every word of some headers, one to a line, and again marked if a condition has it."""
    words: set[bytes] = set()
    for text in texts:
        words.update(text.translate(_BLANK_NON_WORDS).split())
        conditions = " ".join(_CONDITION.findall(text.decode("latin-1"))).encode("latin-1")
        for word in conditions.translate(_BLANK_NON_WORDS).split():
            words.add(_TESTED.encode() + word)
    return b"\n".join(sorted(words)).decode()


def marker(header: str) -> str:
    """Return the text that replaces an umbrella header, and that the preprocessor passes on."""
    return f'polywheel_reaches "{header}"\n'


def obstacle(
    prelude: str, umbrella: Umbrella, trusted: tuple[str, ...], read: Callable[[str], str]
) -> str | None:
    """Say what in a preprocessed prelude keeps an umbrella from being read first, if anything.

    `trusted` holds the starts of paths whose headers may come in any order with the umbrella.
    `read` returns the text of a file.
    """
    defined: set[str] = set()
    lines_read: dict[str, int] = {}
    code = []
    for section in _sections(prelude):
        path = section.path
        macros = _MACRO.findall(section.text)
        defined.update(macros)
        # Names such as <built-in> and <command-line> apply to the umbrella as well.
        if path.startswith(("<", *trusted)) or path in umbrella.files:
            continue
        for name in macros:
            if _affects(umbrella, section, name):
                return f"{path} sets {name} first"
        if section.is_system:
            continue
        if _PRAGMA.search(section.text):
            return f"{path} has a pragma first"
        last_line = section.first_line + section.text.count("\n")
        lines_read[path] = max(lines_read.get(path, 0), last_line)
        code.append(_NOT_CODE.sub("", section.text))

    declarations = "".join(code)
    if declarations.count("{") != declarations.count("}"):
        return "it is included inside braces"
    visible = _VISIBLE.search(declarations)
    if visible:
        return f"`{visible[0]}` comes before it"

    # The preprocessor's output has no conditions left, so they are read from the files.
    for path, count in lines_read.items():
        beginning = "\n".join(read(path).split("\n")[:count])
        conditions = " ".join(_CONDITION.findall(beginning))
        for name in re.findall(r"\w+", conditions):
            if name in umbrella.defines and name not in defined:
                return f"{path} tests {name} before the framework defines it"
    return None


def _affects(umbrella: Umbrella, section: _Section, macro: str) -> bool:
    """Say whether a macro that the prelude sets could change the meaning of the umbrella."""
    # libc's headers settle among themselves which declares what, in any order.
    is_libcs = macro.startswith("_") or macro in umbrella.defines
    if is_libcs and section.path.startswith(umbrella.builtin_dirs):
        return False
    # A system header keeps clear of others' words, so only conditions can be affected.
    if section.is_system:
        return umbrella.tests(macro)
    return umbrella.mentions(macro)


def _sections(preprocessed: str) -> Iterator[_Section]:
    """Split preprocessed text at its line markers."""
    # After the text before the first marker come a marker's three groups and its text, in turn.
    parts = _LINE_MARKER.split(preprocessed)
    for start in range(1, len(parts), 4):
        line, path, flags, text = parts[start : start + 4]
        yield _Section(
            path=_unescaped(path),
            first_line=int(line),
            is_system=_SYSTEM_HEADER_FLAG in flags.split(),
            text=text,
        )


def _unescaped(path: str) -> str:
    """Undo a line marker's escapes. Some compilers write bytes outside ASCII in octal."""
    if "\\" in path:
        raw = path.encode(errors="surrogateescape").decode("unicode_escape")
        path = raw.encode("latin-1", errors="replace").decode(errors="surrogateescape")
    return path.removeprefix("./")
