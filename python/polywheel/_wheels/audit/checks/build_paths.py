"""Checks that no path of the build machine remains in what polywheel compiled."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence

from polywheel._base import globs
from polywheel._wheels.audit.findings import AuditedWheel, Findings, short_list
from polywheel._wheels.content import Content, opened

_BLOCK = 1 << 22
_LONGEST_PATH = 4096
# What may follow a folder: the rest of a path, up to a space, a quote or a control character.
# The lookahead keeps the folder `/src` from matching `/src2`.
_PATH_TAIL = re.compile(rb"(?:/[^\x00-\x20\"'\x7f]*)?(?![\w.+-])")
# If one of these precedes a match, the match is the middle of another path, as in `${ROOT}/src`.
_PATH_CHARACTER = re.compile(rb"[\w./}-]")
# A tail that looks like the rest of a real path, rather than like random bytes.
_PLAUSIBLE_TAIL = re.compile(rb"/[\w./+-]{3,}")


def check(wheel: AuditedWheel, findings: Findings) -> None:
    """Report the members that contain a build path.

    It is a fault if polywheel compiled the path into a module, and otherwise a warning.
    """
    policy = wheel.policy
    folders = _outermost(policy.build_paths)
    if not folders:
        return
    paths_by_member = {}
    for name in sorted(wheel.members):
        if globs.matches(name, policy.allow_build_paths):
            continue
        paths = paths_in(wheel.members[name], folders)
        if paths:
            paths_by_member[name] = paths

    # A module inherits paths from the prebuilt files that were linked into it. Those files are
    # read only when some module holds a path.
    inherited: set[str] = set()
    if any(name in policy.modules for name in paths_by_member):
        for file in policy.prebuilt:
            if file.is_file():
                inherited |= paths_in(file, folders)

    for name, paths in paths_by_member.items():
        compiled_in = paths - inherited
        if name in policy.modules and compiled_in:
            findings.fault(
                f"{name} holds the build path {short_list(compiled_in, most=1)}",
                "keep absolute paths out of defines and generated sources, or list the file"
                " in `allow-build-paths`",
            )
        else:
            findings.warn(
                f"{name} holds the build path {short_list(paths, most=1)}, from a file that"
                " polywheel did not compile, so a build in another folder gives other bytes"
            )


def _outermost(folders: Sequence[str]) -> list[bytes]:
    """Drop each folder that lies in another, since a search for the outer one finds both."""
    prefixes = tuple(f"{folder}/" for folder in folders)
    return [os.fsencode(folder) for folder in folders if not folder.startswith(prefixes)]


def paths_in(content: Content, folders: Sequence[bytes]) -> set[str]:
    """Return the paths in a file that are one of these folders or lie under one."""
    paths: set[str] = set()
    # The file is read in blocks. `data` is the buffer, and `data[start:]` is not yet searched.
    data = b""
    start = 0
    with opened(content) as file:
        while block := file.read(_BLOCK):
            data += block
            # A path that starts near the end may be cut off, so it waits for the next block.
            stop = max(len(data) - _LONGEST_PATH, start)
            paths |= _paths_starting_between(data, start, stop, folders)
            # One searched byte is kept, because `_is_coincidence` looks at what precedes a path.
            keep_from = max(stop - 1, 0)
            data = data[keep_from:]
            start = stop - keep_from
    return paths | _paths_starting_between(data, start, len(data), folders)


def _paths_starting_between(
    data: bytes, start: int, stop: int, folders: Sequence[bytes]
) -> set[str]:
    """Return the paths under the folders whose first byte is in `data[start:stop]`."""
    paths = set()
    for folder in folders:
        position = data.find(folder, start)
        while 0 <= position < stop:
            tail = _PATH_TAIL.match(data, position + len(folder), position + _LONGEST_PATH)
            if tail and not _is_coincidence(data, position, folder, tail[0]):
                paths.add(data[position : tail.end()].decode(errors="replace"))
            position = data.find(folder, position + 1)
    return paths


def _is_coincidence(data: bytes, position: int, folder: bytes, tail: bytes) -> bool:
    """Say whether a short folder's name appears here by chance.

    For a project in `/src`, `plugin/src/a.c` is no build path. For a project in `/io`, those
    three bytes may well occur in machine code.
    """
    is_distinctive = len(folder) >= 12 and folder.count(b"/") > 1
    if is_distinctive:
        return False
    if position > 0 and _PATH_CHARACTER.match(data, position - 1):
        return True
    return not _PLAUSIBLE_TAIL.fullmatch(tail)
