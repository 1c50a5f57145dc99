"""Lists the dependencies of a link."""

from __future__ import annotations

import os
import re
from pathlib import Path

from polywheel._compile.commands.links import Link
from polywheel._compile.dependencies.reader import CONTENT, EXISTENCE, subject

_THIN_MAGIC = b"!<thin>\n"
# The header of the member `//`, which gives the size of the table of names that follows it.
_NAME_TABLE = re.compile(rb"// {46}(\d+) *`\n(.*)", re.DOTALL)


def link_dependencies(root: Path, link: Link) -> list[str]:
    """Return the files that a link reads, and the paths where a new library would shadow one."""
    dependencies = [CONTENT + path for path in link.inputs]
    for library in link.libraries:
        dependencies += _search(root, link, library)
    members = []
    for dependency in dependencies:
        if dependency.endswith(".a") and dependency.startswith(CONTENT):
            members += _thin_members(root, subject(dependency))
    return dependencies + [CONTENT + path for path in members]


def _search(root: Path, link: Link, library: str) -> list[str]:
    """Follow the linker's search for the value of one `-l` flag, up to the folder that has it."""
    names = [f"lib{library}.so", f"lib{library}.a"]
    if library.startswith(":"):  # -l:NAME gives the whole file name.
        names = [library.removeprefix(":")]
    dependencies = []
    for folder in link.search_path:
        is_here = False
        # Other flags decide between the shared and the static form, so both count.
        for name in names:
            path = f"{folder}/{name}"
            if os.path.isfile(os.path.join(root, path)):
                dependencies.append(CONTENT + path)
                is_here = True
            else:
                dependencies.append(EXISTENCE + path)
        if is_here:
            break
    return dependencies


def _thin_members(root: Path, archive: str) -> list[str]:
    """Return the files that a thin archive, such as Meson makes, names instead of holding."""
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
    names = table[2][:size].split(b"/\n")[:-1]
    return [os.path.join(os.path.dirname(archive), os.fsdecode(name)) for name in names]
