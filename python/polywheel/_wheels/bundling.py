"""Bundles the private libraries that a wheel's binaries need, and leads each binary to its own."""

from __future__ import annotations

import os
import posixpath
import re
import sysconfig
from fnmatch import fnmatchcase
from pathlib import Path

from polywheel._base.context import Context
from polywheel._base.errors import BuildError
from polywheel._base.freshness import Digests
from polywheel._plan.model import Target
from polywheel._plan.wheel_names import escaped
from polywheel._wheels import elf
from polywheel._wheels.audit.libraries import ORIGIN
from polywheel._wheels.audit.system_libraries import is_system
from polywheel._wheels.tree import BACKEND, FRONT, Entry, Tree

_MULTIARCH = sysconfig.get_config_var("MULTIARCH") or ""
_SYSTEM_FOLDERS = [
    f"{prefix}/{lib}"
    for prefix in ("/usr/local", "/usr", "")
    for lib in (f"lib/{_MULTIARCH}", "lib64", "lib")
]


class Bundler:
    """`binaries` are the tree's files that run on this processor, and `found` those it added."""

    def __init__(
        self, ctx: Context, target: Target, tree: Tree, digests: Digests, outside: tuple[str, ...]
    ) -> None:
        self._ctx, self._target, self._tree, self._digests = ctx, target, tree, digests
        self._outside = (*outside, "libpython3*")
        self._folders = _link_folders(ctx, target)
        self.found: list[Path] = []
        self.binaries: dict[str, elf.Elf] = {}
        for path, entry in tree.entries.items():
            binary = elf.read(entry.source, path) if isinstance(entry.source, Path) else None
            if binary and binary.is_host:
                self.binaries[path] = binary

    def bundle(self) -> None:
        target, tree = self._target, self._tree
        for path in self.binaries:
            if tree.split and tree.entries[path].owner == FRONT:
                raise BuildError(
                    f"{path} is a binary, and the front wheel is pure Python",
                    hint="exclude it, and ship it through a backend's `files`",
                )
        self._store_once()
        named = [file for each in target.features if each.enabled for file in each.bundled]
        for file in (*target.backend.bundled, *named):
            binary = elf.read(file)
            if binary and not self._shipped(binary.soname or file.name, BACKEND):
                self._add(file, binary.soname or file.name)
        waiting = list(self.binaries)
        while waiting:
            path = waiting.pop(0)
            if path not in self.binaries:
                continue
            for needed in self.binaries[path].needed:
                name = posixpath.basename(needed)
                if self._shipped(name, self._tree.entries[path].owner) or self._is_outside(name):
                    continue
                # One that is nowhere to be found is left for the audit to report.
                if added := self._rename_to(name) or self._fetch(path, needed):
                    waiting += added

    def run_paths(self, path: str) -> list[str]:
        tree, binary = self._tree, self.binaries[path]
        owner = tree.entries[path].owner
        folders = []
        for name in map(posixpath.basename, binary.needed):
            # The loader preloads an arch's libraries, so nothing in the backend wheel names one.
            own = [
                p
                for p in self._shipped(name, owner)
                if tree.entries[p].owner in (owner, BACKEND, FRONT)
            ]
            folders += [posixpath.dirname(p) for p in own[:1]] or self._framework_folder(name)
        here = posixpath.join("/", posixpath.dirname(path))
        relative = (posixpath.relpath(f"/{folder}", here) for folder in folders)
        ours = ["$ORIGIN" if each == "." else f"$ORIGIN/{each}" for each in relative]
        return list(dict.fromkeys([*ours, *filter(ORIGIN.match, binary.run_paths)]))

    def _is_outside(self, name: str) -> bool:
        return is_system(name) or any(fnmatchcase(name, pattern) for pattern in self._outside)

    def _shipped(self, name: str, owner: str) -> list[str]:
        """Return the libraries of this name that can be loaded beside an owner's, its own first."""
        owners = {p: self._tree.entries[p].owner for p in self.binaries if p.endswith(name)}
        shared = (BACKEND, FRONT)
        return sorted(
            (
                path
                for path, other in owners.items()
                if posixpath.basename(path) == name
                and (owner in shared or other in (owner, *shared))
            ),
            key=lambda path: (owners[path] != owner, path),
        )

    def _store_once(self) -> None:
        """A wheel has no links, so of libfoo.so, libfoo.so.1 and libfoo.so.1.2 one is kept."""
        copies: dict[tuple[str, str, str], list[str]] = {}
        for path, binary in self.binaries.items():
            if binary.soname:
                key = (posixpath.dirname(path), binary.soname, self._digests.of(self._file(path)))
                copies.setdefault(key, []).append(path)
        for (_, soname, _), paths in copies.items():
            for path in paths if len(paths) > 1 else ():
                self._move(path, soname)

    def _rename_to(self, soname: str) -> list[str]:
        paths = [path for path, binary in self.binaries.items() if binary.soname == soname]
        return [self._move(path, soname) for path in paths if posixpath.basename(path) != soname]

    def _move(self, path: str, name: str) -> str:
        moved = self._tree.add(
            posixpath.join(posixpath.dirname(path), posixpath.basename(name)),
            self._tree.entries.pop(path),
        )
        self.binaries[moved] = self.binaries.pop(path)
        return moved

    def _fetch(self, needer: str, needed: str) -> list[str]:
        name, home = posixpath.basename(needed), os.path.dirname(self._file(needer).resolve())
        own = [ORIGIN.sub(lambda _: home, entry) for entry in self.binaries[needer].run_paths]
        owner = self._tree.entries[needer].owner
        # What an arch's run of the plugin built is that arch's alone.
        outs = [run.out for run in self._target.plugin_runs if owner in (a.name for a in run.archs)]
        private = [*map(str, outs), *own, *self._folders, home]
        if "/" in needed:
            private.insert(0, posixpath.dirname(needed))
        root = self._target.project.root
        for folder in (root / each for each in (*private, *_SYSTEM_FOLDERS)):
            # The file that the linker read may have another name than its SONAME.
            for file in (folder / name, folder / re.sub(r"(?<=\.so)\..*", "", name)):
                binary = elf.read(file) if file.is_file() else None
                if binary and binary.is_host and name in (file.name, binary.soname):
                    self._ctx.report.note(
                        f"bundling {name} from {folder}, as {posixpath.basename(needer)} needs it"
                    )
                    apart = any(file.resolve().is_relative_to(out.resolve()) for out in outs)
                    return [self._add(file, name, owner if apart else BACKEND)]
        return []

    def _add(self, file: Path, name: str, owner: str = BACKEND) -> str:
        tree = self._tree
        folder = (
            f"{tree.package}/_libs"
            if tree.package
            else f"{escaped(self._target.project.name)}.libs"
        )
        path = tree.add(f"{folder}/{name}", Entry(file, owner, "a needed library"), move=True)
        binary = elf.read(file)
        assert binary
        self.binaries[path] = binary
        self.found.append(file)
        return path

    def _file(self, path: str) -> Path:
        source = self._tree.entries[path].source
        assert isinstance(source, Path)
        return source

    def _framework_folder(self, name: str) -> list[str]:
        """The framework is installed beside the wheel, so its libraries have a relative path."""
        framework = self._target.framework
        if framework is None or is_system(name):
            return []
        folders = (Path(folder) for folder in framework.library_dirs)
        return [
            folder.relative_to(framework.root.parent).as_posix()
            for folder in folders
            if folder.is_relative_to(framework.root) and (folder / name).exists()
        ][:1]


def _link_folders(ctx: Context, target: Target) -> list[str]:
    """Return the folders that the linker could have taken a library from."""
    features = [feature for feature in target.features if feature.enabled]
    named = [*target.backend.bundled, *(file for each in features for file in each.bundled)]
    folders = [str(file.parent) for file in named]
    for binary in target.graph.binaries:
        flags = binary.flags
        paths = [*map(str, binary.link_inputs), *flags.libraries, *flags.link_flags]
        folders += [os.path.dirname(path) for path in paths if "/" in path and path[0] != "-"]
        folders += flags.library_dirs
        folders += [flag[2:] for flag in flags.link_flags if flag.startswith("-L")]
    folders += [str(run.out) for run in target.plugin_runs]
    folders += [str(toolchain.root / "lib") for toolchain in target.toolchains]
    exported = ctx.with_env(target.variables)
    folders += [
        str(p) for name in ("LIBRARY_PATH", "LD_LIBRARY_PATH") for p in exported.paths(name)
    ]
    return list(dict.fromkeys(folders))
