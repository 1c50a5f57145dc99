"""No path of the build machine remains in what polywheel compiled."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence

from polywheel._base import globs
from polywheel._wheels.audit.findings import Findings, Subject, some
from polywheel._wheels.content import Content, opened

_BLOCK = 1 << 22
_LONGEST = 4096
_REST = re.compile(rb"(?:/[^\x00-\x20\"'\x7f]*)?(?![\w.+-])")
_PART_OF_A_NAME = re.compile(rb"[\w./}-]")


def check(subject: Subject, findings: Findings) -> None:
    policy = subject.policy
    folders = [
        os.fsencode(folder)
        for folder in policy.build_paths
        if not folder.startswith(tuple(f"{other}/" for other in policy.build_paths))
    ]
    if not folders:
        return
    inherited: set[str] | None = None
    for name in sorted(subject.members):
        if globs.matches(name, policy.allow_build_paths):
            continue
        paths = paths_in(subject.members[name], folders)
        if not paths:
            continue
        if name in policy.modules:
            if inherited is None:
                prebuilt = [path for path in policy.prebuilt if path.is_file()]
                inherited = {found for path in prebuilt for found in paths_in(path, folders)}
            if own := paths - inherited:
                findings.fault(
                    f"{name} holds the build path {some(own, 1)}",
                    "keep absolute paths out of defines and generated sources, or list the file"
                    " in `allow-build-paths`",
                )
                continue
        findings.warnings.append(
            f"{name} holds the build path {some(paths, 1)}, from a file that polywheel did not"
            " compile, so a build in another folder gives other bytes"
        )


def paths_in(content: Content, folders: Sequence[bytes]) -> set[str]:
    """Return the paths in a file that are one of these folders or lie under one."""
    paths: set[str] = set()
    with opened(content) as file:
        data, first = b"", 0
        while True:
            block = file.read(_BLOCK)
            data += block
            # A path that starts near the end is left for the next round, which has all of it.
            last = max(len(data) - _LONGEST, first) if block else len(data)
            for folder in folders:
                at = data.find(folder, first)
                while 0 <= at < last:
                    rest = _REST.match(data, at + len(folder), at + _LONGEST)
                    if rest and not _by_chance(data, at, folder, rest[0]):
                        paths.add(data[at : rest.end()].decode(errors="replace"))
                    at = data.find(folder, at + 1)
            if not block:
                return paths
            first = min(last, 1)
            data = data[last - first :]


def _by_chance(data: bytes, at: int, folder: bytes, rest: bytes) -> bool:
    """A project in `/src` must not trip over `plugin/src/a.c`, or one in `/io` over noise."""
    if len(folder) >= 12 and folder.count(b"/") > 1:
        return False
    if at and _PART_OF_A_NAME.match(data, at - 1):
        return True
    return not re.fullmatch(rb"/[\w./+-]{3,}", rest)
