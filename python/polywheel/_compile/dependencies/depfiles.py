"""Reads the depfile in which a compiler lists the files that it read."""

from __future__ import annotations

import os
import re
from pathlib import Path

# A name runs up to the first blank that no backslash escapes.
_NAME = re.compile(r"(?:\\[^\n]|[^ \t\n\\])+")
# Make's escapes: a blank (before which backslashes are doubled), `\#`, `\:` and `$$`.
_ESCAPE = re.compile(r"(\\*)\1\\([ \t])|\\([#:])|\$(\$)")


def parse_depfile(text: str) -> list[str]:
    """Return the prerequisites of the first Makefile rule in a text."""
    after_target = text.partition(":")[2]
    with_lines_joined = after_target.replace("\\\n", " ")
    prerequisites = with_lines_joined.partition("\n")[0]
    paths = []
    for name in _NAME.findall(prerequisites):
        if "\\" in name or "$" in name:  # Few of the thousands of names need the slow pattern.
            # The groups capture the unescaped text, and those that did not match are empty.
            name = _ESCAPE.sub(r"\1\2\3\4", name)
        paths.append(name.removeprefix("./"))
    return list(dict.fromkeys(paths))


def take_depfile(path: Path) -> list[str]:
    """Return the files that a depfile lists, and remove it."""
    paths = parse_depfile(os.fsdecode(path.read_bytes()))
    path.unlink()
    return paths
