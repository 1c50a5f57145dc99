"""Keeps a copy of a framework's headers at a path that depends on their content alone.

Precompiled headers and compiler caches then hold across environments. It is a copy because a
link would follow an edit to the original, or dangle once pip deletes its build environment.
"""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from polywheel._base import files, state
from polywheel._base.context import Context
from polywheel._base.locks import locked

_SETTLED = 1_000_000_000


def stored(ctx: Context, name: str, folders: Mapping[str, Path], release: object) -> Path:
    """Return the copy of these folders, each given by its place in the copy.

    `release` changes when the framework is installed anew.
    """
    # Nobody edits the store's own environments, which spares a look at each of 10,000 files.
    ours = all(path.is_relative_to(ctx.store / "envs") for path in folders.values())
    question = ("headers", folders, release, None if ours else _file_states(folders))
    key = state.cached_probe(ctx, str, question, (), lambda: _content_key(folders))
    copy = ctx.store / "headers" / f"{name}-{key}"
    if not copy.is_dir():
        with locked(ctx, copy.with_name(f"{copy.name}.lock"), f"{name}'s headers"):
            if not copy.is_dir():
                _copy(folders, copy)
    return copy


def _files(folders: Mapping[str, Path]) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Yield each header and its place. Links are followed, since conda's packages are made so."""
    pending: list[tuple[str, str, tuple[int, ...]]] = [
        (f"{place}/".lstrip("/"), str(path), ()) for place, path in sorted(folders.items())
    ]
    while pending:
        prefix, folder, above = pending.pop()
        with os.scandir(folder) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
        for entry in entries:
            if entry.is_file():
                yield prefix + entry.name, entry
            elif entry.is_dir() and entry.name != "__pycache__":
                inode = entry.stat().st_ino
                if inode not in above:
                    pending.append((f"{prefix}{entry.name}/", entry.path, (*above, inode)))


def _file_states(folders: Mapping[str, Path]) -> str:
    """Every build pays for this, so names are looked up from open folders and nothing is sorted."""
    seen: list[object] = []

    def visit(name: str | Path, parent: int | None, above: tuple[int, ...]) -> None:
        folder = os.open(name, os.O_RDONLY | os.O_DIRECTORY, dir_fd=parent)
        try:
            own = os.fstat(folder)
            if own.st_ino in above:
                return
            seen.append(own.st_ctime_ns)  # It changes when a file is added, renamed or removed.
            with os.scandir(folder) as listing:
                for entry in listing:
                    if entry.is_file():
                        seen.append(entry.stat().st_ctime_ns)
                    elif entry.is_dir():
                        visit(entry.name, folder, (*above, own.st_ino))
        finally:
            os.close(folder)

    for path in folders.values():
        visit(path, None, ())
    return state.key_of(seen)


def _content_key(folders: Mapping[str, Path]) -> str:
    digest = hashlib.sha256()
    for place, entry in _files(folders):
        with open(entry.path, "rb", buffering=0) as file:
            content = file.read()
        digest.update(b"%s\0%d\0" % (os.fsencode(place), len(content)))
        digest.update(content)
    return digest.hexdigest()[:20]


def _copy(folders: Mapping[str, Path], copy: Path) -> None:
    scratch = files.fresh_folder(copy.with_name(f"{copy.name}.partial"))
    made = set()
    for place, entry in _files(folders):
        target = f"{scratch}/{place}"
        parent = os.path.dirname(target)
        if parent not in made:
            os.makedirs(parent, exist_ok=True)
            made.add(parent)
        with open(entry.path, "rb", buffering=0) as source, open(target, "wb") as file:
            file.write(source.read())
        # ccache will not cache a compile whose headers are brand new, and clang compares times.
        os.utime(target, (_SETTLED, _SETTLED))
    scratch.rename(copy)
