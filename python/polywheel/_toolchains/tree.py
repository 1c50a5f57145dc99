"""Writes an archive's members into a folder, and nowhere else."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

from polywheel._base.errors import ToolchainError

MAX_BYTES = 32 << 30
MAX_MEMBERS = 1_000_000


class Tree:
    """Symbolic links are made last, so that nothing is ever written through one."""

    def __init__(self, folder: Path, archive: str) -> None:
        folder.mkdir(parents=True)
        self._root = os.path.realpath(folder)
        self._archive = archive
        self._folders = {self._root}
        self._links: dict[str, str] = {}
        self._members = 0
        self._bytes = 0

    def refusal(self, reason: str) -> ToolchainError:
        return ToolchainError(
            f"{self._archive} was refused: {reason}",
            hint="if you trust it, unpack it yourself and name the folder with `path`",
        )

    def folder(self, name: str) -> None:
        self._make_folder(self._admit(name))

    def file(
        self, name: str, size: int, pieces: Iterable[bytes | memoryview], mode: int, mtime: float
    ) -> None:
        """Write a file that is said to have `size` bytes."""
        self._check_size(self._bytes + size)
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        handle = os.open(self._vacant(name), flags, 0o755 if mode & 0o111 else 0o644)
        try:
            for piece in pieces:
                self._bytes += len(piece)
                self._check_size(self._bytes)
                while piece:
                    piece = piece[os.write(handle, piece) :]
            if 0 < mtime < 1 << 33:
                os.utime(handle, (mtime, mtime))
        finally:
            os.close(handle)

    def symbolic_link(self, name: str, target: str) -> None:
        if not target:
            raise ValueError(f"the link {name} has no target")
        self._links[self._vacant(name)] = target

    def hard_link(self, name: str, target: str) -> None:
        original = self._inside(target)
        if original in self._links:
            self.symbolic_link(name, self._links[original])
        elif not os.path.isfile(original):
            raise self.refusal(f"{name} links to {target}, which is not an earlier file in it")
        elif original != self._inside(name):
            os.link(original, self._vacant(name))

    def finish(self) -> None:
        for path, target in self._links.items():
            if path in self._folders:
                raise self.refusal(f"it has members behind the link {self._shown(path)}")
            os.symlink(target, path)
        for path, target in self._links.items():
            if os.path.isabs(target) or not Path(os.path.realpath(path)).is_relative_to(self._root):
                raise self.refusal(f"{self._shown(path)} links to {target}, outside the tree")

    def _shown(self, path: str) -> str:
        return os.path.relpath(path, self._root)

    def _check_size(self, size: int) -> None:
        if size > MAX_BYTES:
            raise self.refusal(f"it unpacks to more than the limit of {MAX_BYTES >> 30} GiB")

    def _inside(self, name: str) -> str:
        parts = [part for part in name.split("/") if part not in ("", ".")]
        if name.startswith("/") or ".." in parts:
            raise self.refusal(f"{name} would land outside the tree")
        return "/".join((self._root, *parts))

    def _admit(self, name: str) -> str:
        self._members += 1
        if self._members > MAX_MEMBERS:
            raise self.refusal(f"it has more than the limit of {MAX_MEMBERS:,} members")
        return self._inside(name)

    def _vacant(self, name: str) -> str:
        """Return a free place for a member. As with tar, a later one replaces an earlier."""
        path = self._admit(name)
        if path in self._folders:
            raise self.refusal(f"{name} is both a folder and a file")
        self._make_folder(os.path.dirname(path))
        self._links.pop(path, None)
        if os.path.lexists(path):
            os.unlink(path)
        return path

    def _make_folder(self, path: str) -> None:
        missing = []
        while path not in self._folders:
            missing.append(path)
            path = os.path.dirname(path)
        for path in reversed(missing):
            try:
                os.mkdir(path)
            except FileExistsError:
                raise self.refusal(f"{self._shown(path)} is both a file and a folder") from None
            self._folders.add(path)
