"""Bundles the libraries that a wheel's binaries need, and computes run paths that find them."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from polywheel._base.context import Context
from polywheel._base.errors import BuildError
from polywheel._base.freshness import Digests
from polywheel._base.platforms import Platform
from polywheel._plan.model import Target, escape_name
from polywheel._wheels import elf
from polywheel._wheels.audit.manylinux import is_system
from polywheel._wheels.audit.policy import declared_outside
from polywheel._wheels.stage.contents import BACKEND, FRONT, Contents, ShippedFile

# These must match the driver, network fabric or framework of the machine that runs the wheel, so a
# bundled copy would do harm.
_NEVER_BUNDLED = (
    "libtorch*.so",
    "libc10*.so",
    "libcuda.so*",
    "libcudart.so*",
    "libnvidia-*.so*",
    "libnccl.so*",
    "libamdhip64.so*",
    "libhsa-runtime64.so*",
    "libfabric.so*",
    "libibverbs.so*",
    "librdmacm.so*",
    "libefa.so*",
    "libmlx5.so*",
    "libuc[mpst].so*",
    "libmpi.so*",
)
# The `.1.2` of `libk.so.1.2`.
_VERSION_SUFFIX = re.compile(r"(?<=\.so)\..*")


def outside_patterns(target: Target) -> tuple[str, ...]:
    """Return patterns of the libraries that a layout's wheels may need and must not ship."""
    return (*declared_outside(target), *_NEVER_BUNDLED)


class Bundler:
    """Adds libraries to a `Contents` until each binary has all that it needs.

    A `path` is a path in the wheel, a `name` is a library's file name, and an `owner` is as in
    `ShippedFile.owner`.
    """

    def __init__(self, ctx: Context, target: Target, contents: Contents, digests: Digests) -> None:
        self._ctx = ctx
        self._target = target
        self._contents = contents
        self._digests = digests
        # A module must use the libpython of the interpreter that imports it.
        self._outside = (*outside_patterns(target), "libpython3*")
        self._linker_folders = _linker_search_path(ctx, target)
        self.bundled: list[Path] = []
        """The libraries that were added, by their original paths on this machine."""
        self.binaries: dict[str, elf.Elf] = {}
        """The files of the contents that run on the target's processor, by path."""
        for path, file in contents.files.items():
            if isinstance(file.source, Path):
                binary = elf.read(file.source, path)
                if binary and binary.runs_on(target.platform):
                    self.binaries[path] = binary

    def bundle(self) -> None:
        """Add the libraries that the config names, and then all that any binary needs."""
        self._check_front_is_pure()
        self._merge_copies()
        for file in _configured_libraries(self._target):
            binary = elf.read(file)
            if binary is None:
                continue
            name = binary.soname or file.name
            if not self._shipped_paths(name, BACKEND):
                self._add(file, name, BACKEND)

        queue = list(self.binaries)
        while queue:
            path = queue.pop(0)
            if path not in self.binaries:  # Renamed, and queued again under its new path.
                continue
            for needed in self.binaries[path].needed:
                name = posixpath.basename(needed)
                if self._shipped_paths(name, self._owner(path)) or self._is_outside(name):
                    continue
                # Prefer a library that already ships under another file name. A library that is
                # not found at all is left for the audit to report.
                new_paths = self._rename_to_soname(name)
                if not new_paths:
                    new_paths = self._find_and_add(path, needed)
                queue += new_paths

    def run_paths(self, path: str) -> tuple[str, ...]:
        """Return the run paths that lead a binary to its libraries once it is installed."""
        binary = self.binaries[path]
        binary_folder = posixpath.join("/", posixpath.dirname(path))
        run_paths = []
        for needed in binary.needed:
            folder = self._installed_folder(posixpath.basename(needed), self._owner(path))
            if folder is None:
                continue
            relative = posixpath.relpath(f"/{folder}", binary_folder)
            run_paths.append("$ORIGIN" if relative == "." else f"$ORIGIN/{relative}")
        # Of the binary's own entries, only relative ones mean anything on another machine.
        run_paths += filter(elf.ORIGIN.match, binary.run_paths)
        return tuple(dict.fromkeys(run_paths))

    def _installed_folder(self, name: str, owner: str) -> str | None:
        """Return the folder in site-packages where a binary of this owner finds a library."""
        for path in self._shipped_paths(name, owner):
            # Skip an arch's library for a binary of the backend wheel: `_native.py` preloads it.
            if self._owner(path) in (owner, BACKEND, FRONT):
                return posixpath.dirname(path)

        # The framework is installed beside the wheel, so its libraries have a relative path too.
        framework = self._target.framework
        if framework is None or is_system(name):
            return None
        for folder in map(Path, framework.library_dirs):
            if folder.is_relative_to(framework.root) and (folder / name).exists():
                return folder.relative_to(framework.root.parent).as_posix()
        return None

    def _owner(self, path: str) -> str:
        return self._contents.files[path].owner

    def _is_outside(self, name: str) -> bool:
        """Say whether a library is expected from the user's machine, and so is not bundled."""
        return is_system(name) or any(fnmatchcase(name, pattern) for pattern in self._outside)

    def _shipped_paths(self, name: str, owner: str) -> list[str]:
        """Return the paths of the libraries called `name` that a binary of `owner` can load.

        Those that belong to `owner` itself come first.
        """
        paths = []
        for path in self.binaries:
            # `endswith` is only a quick first test.
            if not path.endswith(name) or posixpath.basename(path) != name:
                continue
            # Only one arch is loaded, so an arch cannot use another arch's library.
            if owner in (BACKEND, FRONT) or self._owner(path) in (owner, BACKEND, FRONT):
                paths.append(path)
        return sorted(paths, key=lambda path: (self._owner(path) != owner, path))

    def _check_front_is_pure(self) -> None:
        """Refuse a binary in the front wheel of a `split` layout."""
        if not self._contents.is_split:
            return
        for path in self.binaries:
            if self._owner(path) == FRONT:
                raise BuildError(
                    f"{path} is a binary, and the front wheel is pure Python",
                    hint="exclude it, and ship it through a backend's `files`",
                )

    def _merge_copies(self) -> None:
        """Keep one of libk.so, libk.so.1 and libk.so.1.2, since a wheel holds no symlinks."""
        copies: dict[tuple[str, str, str], list[str]] = {}
        for path, binary in self.binaries.items():
            if binary.soname:
                digest = self._digests.of(self._contents.file_on_disk(path))
                identity = (posixpath.dirname(path), binary.soname, digest)
                copies.setdefault(identity, []).append(path)
        for (_, soname, _), paths in copies.items():
            if len(paths) > 1:
                for path in paths:
                    self._rename(path, soname)

    def _rename_to_soname(self, soname: str) -> list[str]:
        """Rename each shipped library that has this SONAME to it, and return the new paths."""
        misnamed = []
        for path, binary in self.binaries.items():
            if binary.soname == soname and posixpath.basename(path) != soname:
                misnamed.append(path)
        return [self._rename(path, soname) for path in misnamed]

    def _rename(self, path: str, name: str) -> str:
        """Rename a binary within its folder, and return its new path."""
        file = self._contents.files.pop(path)
        new_path = posixpath.join(posixpath.dirname(path), posixpath.basename(name))
        new_path = self._contents.add(new_path, file)
        self.binaries[new_path] = self.binaries.pop(path)
        return new_path

    def _find_and_add(self, dependent: str, needed: str) -> list[str]:
        """Find and add a library that the binary at `dependent` needs.

        Return a list of its path in the wheel, or an empty list if it is not on this machine.
        """
        name, owner = posixpath.basename(needed), self._owner(dependent)
        arch_outputs = []
        for run in self._target.plugin_runs:
            if any(arch.name == owner for arch in run.archs):
                arch_outputs.append(run.out)

        for folder in self._search_path(dependent, needed, arch_outputs):
            file = self._library_in(folder, name)
            if file is None:
                continue
            self._ctx.report.note(
                f"bundling {name} from {folder}, as {posixpath.basename(dependent)} needs it"
            )
            # Only a library that the arch's own plugin run built goes in the arch wheel.
            if not any(file.resolve().is_relative_to(out.resolve()) for out in arch_outputs):
                owner = BACKEND
            return [self._add(file, name, owner)]
        return []

    def _search_path(self, dependent: str, needed: str, arch_outputs: list[Path]) -> Iterator[Path]:
        """Yield the folders in which to look for a library, the most specific first."""
        origin = str(self._contents.file_on_disk(dependent).resolve().parent)
        folders = []
        if "/" in needed:
            folders.append(posixpath.dirname(needed))
        folders += map(str, arch_outputs)
        for run_path in self.binaries[dependent].run_paths:
            # The lambda keeps `sub` from reading a backslash in `origin` as an escape.
            folders.append(elf.ORIGIN.sub(lambda _: origin, run_path))
        folders += [*self._linker_folders, origin, *_system_folders(self._target.platform)]
        for folder in folders:
            # An absolute folder is unchanged by this.
            yield self._target.project.root / folder

    def _library_in(self, folder: Path, name: str) -> Path | None:
        """Return the library `name` from a folder, if it is there and is for the target's CPU."""
        # The SONAME `libk.so.1` may exist on disk only as `libk.so`, which the linker read.
        for file in (folder / name, folder / _VERSION_SUFFIX.sub("", name)):
            if not file.is_file():
                continue
            binary = elf.read(file)
            if binary is None or not binary.runs_on(self._target.platform):
                continue
            if name in (file.name, binary.soname):
                return file
        return None

    def _add(self, library: Path, name: str, owner: str) -> str:
        """Add a library under this name, and return its path in the wheel."""
        if self._contents.package:
            folder = f"{self._contents.package}/_libs"
        else:
            folder = f"{escape_name(self._target.project.name)}.libs"
        file = ShippedFile(source=library, owner=owner, origin="a needed library")
        path = self._contents.add(f"{folder}/{name}", file, move=True)
        binary = elf.read(library)
        assert binary
        self.binaries[path] = binary
        self.bundled.append(library)
        return path


def _configured_libraries(target: Target) -> list[Path]:
    """Return the libraries that the backend and the enabled features ask to have bundled."""
    libraries = list(target.backend.bundled)
    for feature in target.features:
        if feature.enabled:
            libraries += feature.bundled
    return libraries


def _linker_search_path(ctx: Context, target: Target) -> list[str]:
    """Return the folders that the linker could have taken a library from."""
    folders = [str(file.parent) for file in _configured_libraries(target)]
    for binary in target.graph.binaries:
        flags = binary.flags
        for argument in (*map(str, binary.link_inputs), *flags.libraries, *flags.link_flags):
            if "/" in argument and not argument.startswith("-"):
                folders.append(os.path.dirname(argument))
        folders += flags.library_dirs
        folders += [flag.removeprefix("-L") for flag in flags.link_flags if flag.startswith("-L")]
    folders += [str(run.out) for run in target.plugin_runs]
    folders += [str(toolchain.root / "lib") for toolchain in target.toolchains]
    build_ctx = ctx.with_env(target.variables)
    for variable in ("LIBRARY_PATH", "LD_LIBRARY_PATH"):
        folders += map(str, build_ctx.paths(variable))
    return list(dict.fromkeys(folders))


def _system_folders(platform: Platform) -> list[str]:
    """Return the folders in which a Linux system keeps this platform's libraries."""
    folders = []
    for prefix in ("/usr/local", "/usr", ""):
        folders += [f"{prefix}/lib/{platform.multiarch}", f"{prefix}/lib64", f"{prefix}/lib"]
    return folders
