"""Translates a binary's CUDA sources to HIP with torch's hipify, inside the build folder.

`plan_translation` says where each translated source will lie, so that the plan can name it.
`translate` writes those files, when the compile step runs.
"""

from __future__ import annotations

import json
import os
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from polywheel._backends.model import Backend
from polywheel._base import files, globs, process, state
from polywheel._base.context import Context
from polywheel._base.errors import ConfigError
from polywheel._base.freshness import Digests, Stamp
from polywheel._compile.dependencies.includes import find_included_files
from polywheel._compile.model import Binary
from polywheel._frameworks.model import Framework

_SCRIPT = Path(__file__).with_name("hipify_script.py")


class Translation(Struct, frozen=True, kw_only=True):
    """One run of hipify, over the sources of one binary and the project headers that they use."""

    root: Path
    """The project's folder, to which `sources` and `include_dirs` are relative."""
    sources: tuple[str, ...]
    include_dirs: tuple[str, ...]
    framework: Framework
    folder: Path

    @property
    def tree(self) -> Path:
        """The folder of translated files, laid out like the project."""
        return self.folder / "tree"


def is_needed(backend: Backend, framework: Framework, binary: Binary) -> bool:
    """Say whether to translate. Without torch there is no hipify, so a `.cu` file must be HIP."""
    device = backend.device_compiler
    if device is None or device.language != "hip" or framework.name != "torch":
        return False
    return any(source.endswith(".cu") for source in binary.sources)


def plan_translation(
    root: Path, work: Path, framework: Framework, binary: Binary
) -> tuple[Translation, Binary]:
    """Return a translation, and the binary as it is compiled from the translated files."""
    for source in binary.sources:
        if source.endswith(".cu") and not _is_in_project(source):
            raise ConfigError(
                f"{source} lies outside the project, so hipify cannot translate it",
                hint="move or link it into the project",
            )
    translation = Translation(
        root=root,
        sources=tuple(filter(_is_in_project, binary.sources)),
        include_dirs=tuple(filter(_is_in_project, binary.flags.include_dirs)),
        framework=framework,
        folder=work / "hipify" / framework.version / binary.name,
    )

    def translated(path: str) -> str:
        return os.path.relpath(translation.tree / path, root)

    sources = [translated(path) if _is_in_project(path) else path for path in binary.sources]
    include_dirs = []
    for folder in binary.flags.include_dirs:
        # Each translated folder stands just ahead of its original, so the search order is kept.
        if _is_in_project(folder):
            include_dirs.append(translated(folder))
        include_dirs.append(folder)
    flags = replace(binary.flags, include_dirs=tuple(include_dirs))
    return translation, replace(binary, sources=tuple(sources), flags=flags)


def _is_in_project(path: str) -> bool:
    return not os.path.isabs(path) and os.path.normpath(path).split(os.sep)[0] != ".."


def translate(ctx: Context, translation: Translation, python: Path) -> None:
    """Bring the translated files up to date. `python` is the build environment's interpreter."""
    digests = Digests(ctx, translation.folder / "digests.json")
    inputs = {
        "the sources": state.key_of(translation.sources, translation.include_dirs),
        "the framework": translation.framework.identity,
        "polywheel itself": state.own_code(),
    }
    stamp = Stamp(ctx, translation.folder / "stamp.json", digests, inputs)
    if stamp.why_stale():
        stamp.forget()
        included, searched = find_included_files(
            translation.root, translation.sources, translation.include_dirs
        )
        # Paths that were searched in vain count too, since a new header there would be included.
        discovered = {path: digests.of(path) for path in searched}
        names = [os.path.relpath(path, translation.root) for path in included]
        outputs = _write_tree(ctx, translation, python, names)
        stamp.record(outputs, discovered=discovered)
    digests.save()


def _write_tree(
    ctx: Context, translation: Translation, python: Path, names: list[str]
) -> list[Path]:
    """Translate the named files into the tree, and return the files that it then holds."""
    # hipify writes beside its input, so it is given copies.
    copies = files.fresh_folder(translation.folder / "copies")
    for name in names:
        # hipify reads strict UTF-8, and would put its banner ahead of a byte order mark.
        text = (translation.root / name).read_text("utf-8-sig", errors="replace")
        files.write(copies / name, text)
    new_names = _run_hipify(ctx, translation, python, copies, names)

    # hipify renames a file only if its text changed, which the plan could not know. So each
    # source's translation also takes the source's own name.
    for source in map(os.path.normpath, translation.sources):
        if source in new_names:  # A missing source is left for the compiler to report.
            files.write(copies / source, (copies / new_names[source]).read_bytes())

    # Files that come out the same are not touched, so they need no hashing again.
    results = set(globs.walk(copies))
    translation.tree.mkdir(exist_ok=True)
    for name in set(globs.walk(translation.tree)) - results:
        files.remove(translation.tree / name)
    for name in results:
        files.write(translation.tree / name, (copies / name).read_bytes())
    files.remove(copies)
    return [translation.tree / name for name in sorted(results)]


def _run_hipify(
    ctx: Context, translation: Translation, python: Path, copies: Path, names: list[str]
) -> dict[str, str]:
    """Run hipify on the copies, and return the name that it gave to each file's translation."""
    job_file = translation.folder / "job.json"
    files.write(job_file, json.dumps({"names": names, "include_dirs": translation.include_dirs}))
    argv: process.Argv = [python, "-I", "-B", _SCRIPT, translation.framework.root, job_file]
    answer = process.capture(ctx, argv, cwd=copies, what="hipify")
    new_names: dict[str, str] = json.loads(answer.output)
    for name, new_name in new_names.items():
        if new_name != name and new_name in new_names:
            raise ConfigError(
                f"hipify would write its translation of {name} over {new_name}",
                hint=f"rename {new_name}, or delete it if an earlier build left it there",
            )
    return new_names
