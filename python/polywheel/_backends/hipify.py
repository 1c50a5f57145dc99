"""Gives a HIP compiler a binary's CUDA sources, translated into the build folder by hipify."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from polywheel._backends.model import Backend
from polywheel._base import files, globs, process, state
from polywheel._base.context import Context
from polywheel._base.errors import ConfigError
from polywheel._base.freshness import MISSING, Digests
from polywheel._compile.includes import reach
from polywheel._compile.model import Binary
from polywheel._config.model import Project
from polywheel._envs.model import Environment
from polywheel._frameworks.model import Framework

_SCRIPT = Path(__file__).with_name("hipify_script.py")


class _Record(Struct, frozen=True):
    key: str
    sources: dict[str, str]
    """Each file, and its translation relative to the tree."""
    digests: dict[str, str]
    """Every path that was read, tried or written."""


def translated(
    ctx: Context,
    project: Project,
    backend: Backend,
    environment: Environment,
    framework: Framework | None,
    binary: Binary,
    work: Path,
) -> Binary:
    """Without torch there is no hipify, and a `.cu` file is compiled as the HIP it must then be."""
    device = backend.device_compiler
    if not (device and device.language == "hip" and framework and framework.name == "torch"):
        return binary
    if not any(source.endswith(".cu") for source in binary.sources):
        return binary
    root, folder = project.root, work / "hipify" / framework.version / binary.name
    tree = folder / "tree"
    own = [path for path in binary.flags.include_dirs if _inside(path)]
    for source in binary.sources:
        if source.endswith(".cu") and not _inside(source):
            raise ConfigError(
                f"{source} lies outside the project, so hipify cannot translate it",
                hint="move or link it into the project",
            )
    sources = [source for source in binary.sources if _inside(source)]
    digests = Digests(ctx, folder / "digests.json")
    key = state.key_of(sources, own, framework.identity, digests.of(_SCRIPT))
    record = state.load(ctx, folder / "record.json", _Record)

    def seen(paths: Iterable[str]) -> dict[str, str]:
        # A folder may have a header's name, as `memory` does.
        return {path: MISSING if os.path.isdir(path) else digests.of(path) for path in paths}

    if not record or record.key != key or seen(record.digests) != record.digests:
        (folder / "record.json").unlink(missing_ok=True)
        read, tried = reach(root, sources, own)
        before = seen(tried)
        names = [os.path.relpath(path, root) for path in read]
        renamed = _hipify(ctx, root, environment, framework, folder, names, own)
        written = seen(str(tree / name) for name in globs.walk(tree))
        record = _Record(key, renamed, before | written)
        state.save(folder / "record.json", record)
    digests.save()

    def moved(path: str) -> str:
        return os.path.relpath(tree / path, root)

    # Each translated folder stands just ahead of its original, so the search order is kept.
    folders = [
        each
        for path in binary.flags.include_dirs
        for each in ((moved(path), path) if path in own else (path,))
    ]
    return replace(
        binary,
        sources=tuple(
            moved(record.sources[path]) if path in record.sources else path
            for path in binary.sources
        ),
        flags=replace(binary.flags, include_dirs=tuple(folders)),
    )


def _inside(path: str) -> bool:
    return not os.path.isabs(path) and os.path.normpath(path).split(os.sep)[0] != ".."


def _hipify(
    ctx: Context,
    root: Path,
    environment: Environment,
    framework: Framework,
    folder: Path,
    names: list[str],
    include_dirs: list[str],
) -> dict[str, str]:
    """Translate copies, as hipify writes beside its input. Files that come out the same stay."""
    scratch, tree = files.fresh_folder(folder / "scratch"), folder / "tree"
    for name in names:
        # hipify reads strict UTF-8, and would put its banner ahead of a byte order mark.
        files.write(scratch / name, (root / name).read_text("utf-8-sig", errors="replace"))
    job = {"names": names, "include_dirs": include_dirs}
    files.write(folder / "job.json", json.dumps(job))
    argv: process.Argv = [
        environment.python,
        "-I",
        "-B",
        _SCRIPT,
        framework.root,
        folder / "job.json",
    ]
    renamed: dict[str, str] = json.loads(
        process.capture(ctx, argv, cwd=scratch, what="hipify").output
    )
    for name, result in renamed.items():
        if result != name and result in renamed:
            raise ConfigError(
                f"hipify would write its translation of {name} over {result}",
                hint=f"rename {result}, or delete it if an earlier build left it there",
            )
    results = set(globs.walk(scratch))
    tree.mkdir(exist_ok=True)
    for name in set(globs.walk(tree)) - results:
        files.remove(tree / name)
    for name in results:
        files.write(tree / name, (scratch / name).read_bytes())
    files.remove(scratch)
    return renamed
