"""The include scanner, which finds what sources refer to without running a compiler.

It does not evaluate the preprocessor. By default it over-reports: an include line counts even
inside a false `#if` or a comment.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from msgspec import Struct

# These regexes stay strings, compiled on first use, as a build with no change imports this module.
_DIRECTIVE = (
    r"#[ \t]*(?:(?P<opens>if)|(?P<closes>endif)|include(?:_next)?[ \t]*"
    r'(?:"(?P<quoted>[^"\n]+)"|<(?P<angled>[^>\n]+)>|(?P<macro>[A-Za-z_])))'
)
_HAS_INCLUDE = r'__has_include(?:_next)?\s*\(\s*["<]([^">\n]+)'
# The assembler reads these files, and no compiler lists them. In C, the quotes are escaped.
_EMBEDDED = r'\.inc(?:bin|lude)[ \t]+\\?"([^"\\\n]+)'
_INCLUDE_GUARD = r"\s*#\s*ifndef\s+(\w+)\s*#\s*define\s+\1\b"
# A string is matched too, so that a `//` inside it is not taken for a comment.
_STRING_OR_COMMENT = r'(?s)("(?:\\.|[^"\\\n])*")|//[^\n]*|/\*.*?\*/'


class Include(Struct, frozen=True):
    """One include line."""

    name: str
    quoted: bool
    """It is written with quotes, so the including file's folder is searched first."""
    starts_line: bool
    """Only blanks come before it. Otherwise it is probably part of a string or a comment."""
    conditional: bool
    """It lies inside an `#if` other than the file's include guard."""


class Scan(Struct, frozen=True):
    """What one file's text refers to."""

    includes: tuple[Include, ...] = ()
    tested: tuple[str, ...] = ()
    """The names in `__has_include` tests."""
    embedded: tuple[str, ...] = ()
    """The names in the assembler's `.incbin` and `.include` lines."""
    has_computed_include: bool = False
    """An include line names a macro, so it could lead to any file."""
    uses_date: bool = False
    """The file mentions `__DATE__` or `__TIME__`."""

    def local_names(self) -> list[str]:
        """Return the names that may be looked up in the file's own folder."""
        quoted = [include.name for include in self.includes if include.quoted]
        return [*quoted, *self.tested]

    def all_names(self) -> list[str]:
        """Return every name that the preprocessor may look up."""
        angled = [include.name for include in self.includes if not include.quoted]
        return [*self.local_names(), *angled]


def scan(text: str) -> Scan:
    """Parse a source or a header."""
    includes = []
    has_computed_include = False
    # The `#if` nesting depth. Starting at -1 cancels the include guard's own `#ifndef`.
    depth = -1 if re.match(_INCLUDE_GUARD, text) else 0
    for directive in re.finditer(_DIRECTIVE, text):
        line_start = text.rfind("\n", 0, directive.start()) + 1
        starts_line = not text[line_start : directive.start()].strip(" \t")
        name = directive["quoted"] or directive["angled"]
        if directive["macro"]:
            has_computed_include = True
        elif directive["opens"] and starts_line:
            depth += 1
        elif directive["closes"] and starts_line:
            depth -= 1
        elif name and _is_file_name(name):
            quoted = directive["quoted"] is not None
            includes.append(
                Include(name=name, quoted=quoted, starts_line=starts_line, conditional=depth > 0)
            )
    return Scan(
        includes=tuple(includes),
        tested=tuple(filter(_is_file_name, re.findall(_HAS_INCLUDE, text))),
        embedded=tuple(filter(_is_file_name, re.findall(_EMBEDDED, text))),
        has_computed_include=has_computed_include,
        uses_date="__DATE__" in text or "__TIME__" in text,
    )


def _is_file_name(name: str) -> bool:
    """Say whether a name can be a path. An accidental match in a binary file may contain NUL."""
    return "\0" not in name


def resolve(
    includer: str, names: Iterable[str], search_path: Sequence[str], exists: Callable[[str], bool]
) -> list[str]:
    """Return the file that each include name refers to, searching the includer's folder first.

    A name that is not found is left out.
    """
    folders = (os.path.dirname(includer), *search_path)
    headers = []
    for name in names:
        for folder in folders:
            candidate = os.path.normpath(os.path.join(folder, name))
            if exists(candidate):
                headers.append(candidate)
                break
    return headers


def walk(sources: Iterable[str], headers_of: Callable[[str], Iterable[str]]) -> list[str]:
    """Return the sources and every header that they include, in breadth-first order."""
    paths = list(dict.fromkeys(sources))
    seen = set(paths)
    for path in paths:  # The list grows as it is read.
        for header in headers_of(path):
            if header not in seen:
                seen.add(header)
                paths.append(header)
    return paths


def find_included_files(
    root: Path, sources: Iterable[str], include_dirs: Sequence[str], *, certain: bool = False
) -> tuple[dict[str, list[str]], set[str]]:
    """Follow include lines through the project's own files, ignoring those in comments.

    Return `(names_by_file, tried)`. `names_by_file` maps each file reached to the names that it
    includes. `tried` holds every path that was looked up, where a new file could change the result.
    With `certain`, includes inside an `#if` are left out.
    """
    source_paths = [os.path.normpath(root / source) for source in sources]
    search_path = [str(root / folder) for folder in include_dirs]
    names_by_file: dict[str, list[str]] = {}
    tried = set(source_paths)

    def is_project_file(path: str) -> bool:
        if not Path(path).is_relative_to(root):
            return False
        tried.add(path)
        return os.path.isfile(path)

    def headers_of(path: str) -> list[str]:
        text = Path(path).read_text("utf-8-sig", errors="replace")
        code = re.sub(_STRING_OR_COMMENT, r"\1", text)
        names = []
        for include in scan(code).includes:
            if include.starts_line and not (certain and include.conditional):
                names.append(include.name)
        names_by_file[path] = names
        return resolve(path, names, search_path, is_project_file)

    # The walk fills in `names_by_file` and `tried`. It starts from the last source, so an error
    # about these files names that source.
    walk(filter(os.path.isfile, reversed(source_paths)), headers_of)
    return names_by_file, tried
