"""Writes an archive's members into a folder, and nowhere else."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

from polywheel._base.errors import ToolchainError

# These limits keep a hostile or damaged archive from filling the disk. `download.verified` applies
# `MAX_BYTES` to the download itself too.
MAX_BYTES = 32 << 30  # 32 GiB.
MAX_MEMBERS = 1_000_000
# The year 2242. A later time is nonsense, and may overflow `os.utime`.
_LATEST_MTIME = 1 << 33


class Destination:
    """The folder that one archive is unpacked into.

    Symlinks are made last, by `finish`, so that nothing is ever written through one.
    """

    def __init__(self, folder: Path, archive_name: str) -> None:
        folder.mkdir(parents=True)
        self._root = os.path.realpath(folder)
        self._archive_name = archive_name
        self._folders = {self._root}
        self._pending_symlinks: dict[str, str] = {}  # Each symlink's path, and its target.
        self._member_count = 0
        self._bytes_written = 0

    def refusal(self, reason: str) -> ToolchainError:
        """Return the error for an archive that is intact, but not safe to unpack."""
        return ToolchainError(
            f"{self._archive_name} was refused: {reason}",
            hint="if you trust it, unpack it yourself and name the folder with `path`",
        )

    def add_folder(self, name: str) -> None:
        """Make a folder and its parents."""
        self._count_member()
        self._make_folders(self._path_of(name))

    def add_file(
        self,
        name: str,
        pieces: Iterable[bytes | memoryview],
        *,
        executable: bool,
        declared_size: int = 0,
        mtime: float = 0,
    ) -> None:
        """Write a file. Its mode is 755 or 644, whatever other bits the archive gives it."""
        self._check_size(self._bytes_written + declared_size)
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        handle = os.open(self._make_room_for(name), flags, 0o755 if executable else 0o644)
        try:
            for piece in pieces:
                self._bytes_written += len(piece)
                self._check_size(self._bytes_written)  # The declared size may be false.
                while piece:  # `os.write` may write only some of the bytes.
                    written = os.write(handle, piece)
                    piece = piece[written:]
            if 0 < mtime < _LATEST_MTIME:
                os.utime(handle, (mtime, mtime))
        finally:
            os.close(handle)

    def add_symlink(self, name: str, target: str) -> None:
        """Note a symlink for `finish` to make."""
        if not target:
            raise ValueError(f"the link {name} has no target")
        self._pending_symlinks[self._make_room_for(name)] = target

    def add_hard_link(self, name: str, target: str) -> None:
        """Make `name` a hard link to the earlier member `target`."""
        original = self._path_of(target)
        if original in self._pending_symlinks:
            self.add_symlink(name, self._pending_symlinks[original])
        elif not os.path.isfile(original):
            raise self.refusal(f"{name} links to {target}, which is not an earlier file in it")
        elif original != self._path_of(name):
            os.link(original, self._make_room_for(name))

    def finish(self) -> None:
        """Make the symlinks, and check that each stays inside the folder."""
        for path, target in self._pending_symlinks.items():
            if path in self._folders:
                raise self.refusal(f"it has members behind the link {self._name_of(path)}")
            os.symlink(target, path)
        # One symlink may lead through another, so all must exist before any is resolved.
        for path, target in self._pending_symlinks.items():
            resolved = Path(os.path.realpath(path))
            if os.path.isabs(target) or not resolved.is_relative_to(self._root):
                raise self.refusal(f"{self._name_of(path)} links to {target}, outside the tree")

    def _path_of(self, name: str) -> str:
        """Return where a member goes, or refuse a name that leads outside."""
        parts = [part for part in name.split("/") if part not in ("", ".")]
        if name.startswith("/") or ".." in parts:
            raise self.refusal(f"{name} would land outside the tree")
        return "/".join((self._root, *parts))

    def _name_of(self, path: str) -> str:
        """Return the member's name for a path, to show in a message."""
        return os.path.relpath(path, self._root)

    def _check_size(self, size: int) -> None:
        if size > MAX_BYTES:
            raise self.refusal(f"it unpacks to more than the limit of {MAX_BYTES >> 30} GiB")

    def _count_member(self) -> None:
        self._member_count += 1
        if self._member_count > MAX_MEMBERS:
            raise self.refusal(f"it has more than the limit of {MAX_MEMBERS:,} members")

    def _make_room_for(self, name: str) -> str:
        """Return a member's path, after making its parent folders and removing any file there.

        As with tar, a later member replaces an earlier one of the same name.
        """
        self._count_member()
        path = self._path_of(name)
        if path in self._folders:
            raise self.refusal(f"{name} is both a folder and a file")
        self._make_folders(os.path.dirname(path))
        self._pending_symlinks.pop(path, None)
        if os.path.lexists(path):
            os.unlink(path)
        return path

    def _make_folders(self, path: str) -> None:
        """Make a folder, and those of its parents that no earlier member made."""
        missing = []
        while path not in self._folders:
            missing.append(path)
            path = os.path.dirname(path)
        for folder in reversed(missing):
            try:
                os.mkdir(folder)
            except FileExistsError:
                raise self.refusal(f"{self._name_of(folder)} is both a file and a folder") from None
            self._folders.add(folder)
