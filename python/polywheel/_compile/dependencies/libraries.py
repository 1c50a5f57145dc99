"""Lists the dependencies of a link."""

from __future__ import annotations

import os
import re
from pathlib import Path

from polywheel._compile.commands.links import Link
from polywheel._compile.dependencies.reader import CONTENT, EXISTENCE, subject

_THIN_MAGIC = b"!<thin>\n"
# Matches an archive's `//` member, its table of file names. Group 1 is the table's size, and group
# 2 starts with the table.
_NAME_TABLE = re.compile(rb"// {46}(\d+) *`\n(.*)", re.DOTALL)


def link_dependencies(root: Path, link: Link) -> list[str]:
    """Return the files that a link reads, and the paths where a new library would shadow one.

    Each is a dependency string, in the form that `reader` explains.
    """
    dependencies = [CONTENT + path for path in link.inputs]
    for library in link.libraries:
        dependencies += _search(root, link, library)
    members = []
    for dependency in dependencies:
        if dependency.endswith(".a") and dependency.startswith(CONTENT):
            members += _thin_members(root, subject(dependency))
    return dependencies + [CONTENT + path for path in members]


def _search(root: Path, link: Link, library: str) -> list[str]:
    """Return the dependencies of one `-l` flag: each path tried until the library is found."""
    names = [f"lib{library}.so", f"lib{library}.a"]
    if library.startswith(":"):  # -l:NAME gives the whole file name.
        names = [library.removeprefix(":")]
    dependencies = []
    for folder in link.search_path:
        found = False
        # Other flags decide between the shared and the static form, so both count.
        for name in names:
            path = f"{folder}/{name}"
            if os.path.isfile(os.path.join(root, path)):
                dependencies.append(CONTENT + path)
                found = True
            else:
                dependencies.append(EXISTENCE + path)
        if found:
            break
    return dependencies


def _thin_members(root: Path, archive: str) -> list[str]:
    """Return the member files of a thin archive, or an empty list for any other file.

    A thin archive, such as Meson makes, stores its members' paths rather than their contents.
    """
    path = os.path.join(root, archive)
    if not os.path.isfile(path):
        return []
    with open(path, "rb") as file:
        if file.read(len(_THIN_MAGIC)) != _THIN_MAGIC:
            return []
        table = _NAME_TABLE.search(file.read())
    if table is None:
        return []
    size = int(table[1])
    # Each name ends in a slash and a newline, so the last piece is not a name.
    names = table[2][:size].split(b"/\n")[:-1]
    return [os.path.join(os.path.dirname(archive), os.fsdecode(name)) for name in names]
