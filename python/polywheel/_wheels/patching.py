"""Makes the copy of a binary that ships: stripped, and with only the run paths it is given."""

from __future__ import annotations

import os
import posixpath
import shutil
from collections.abc import Sequence
from pathlib import Path

from polywheel._base import files, process
from polywheel._base.context import Context
from polywheel._base.errors import SdkError
from polywheel._base.freshness import Digests
from polywheel._base.programs import own_program
from polywheel._base.state import key_of
from polywheel._wheels import elf


def patched(
    ctx: Context,
    source: Path,
    folder: Path,
    digests: Digests,
    run_paths: Sequence[str],
    strip: bool = False,
    soname: str | None = None,
) -> Path:
    """Return a copy in `folder`, made once for this content, or the source if it is right as is."""
    result = folder / key_of(digests.of(source), run_paths, strip, soname) / source.name
    seal = result.parent / ".sha256"
    if seal.is_file() and seal.read_bytes() == digests.of(result).encode():
        return result
    binary = elf.read(source)
    assert binary
    # A library with no SONAME is recorded by the path that it was linked from.
    by_path = [name for name in binary.needed if "/" in name and not name.startswith("$")]
    rename = ["--set-soname", soname] if soname and soname != binary.soname else []
    repath = tuple(run_paths) != binary.run_paths
    if not (by_path or rename or repath or strip):
        return source

    with files.replacing(result) as copy:
        if strip:  # Before patchelf, whose added segments some versions of strip damage.
            process.run(ctx, [_strip(ctx), "--strip-unneeded", "-o", copy, source])
        else:
            shutil.copyfile(source, copy)
        copy.chmod(0o755)
        _blank_folders(copy, [*by_path, *(binary.run_paths if repath else ())])
        for name in by_path:
            rename += ["--replace-needed", _blanked(name), posixpath.basename(name)]
        # RPATH rather than RUNPATH, so that LD_LIBRARY_PATH cannot swap a bundled library.
        reset = ["--force-rpath", "--set-rpath", ":".join(run_paths)]
        for edit in (rename, repath and (reset if run_paths else ["--remove-rpath"])):
            if edit:
                argv: process.Argv = [own_program(ctx, "patchelf"), *edit, copy]
                process.run(ctx, argv, what=f"patching {source}")
    files.write(seal, digests.of(result))
    return result


def _strip(ctx: Context) -> Path:
    found = ctx.which(ctx.value("STRIP") or "strip") or ctx.which("llvm-strip")
    if found is None:
        raise SdkError("strip was not found", hint="install binutils, or name the program in STRIP")
    return found


def _blank_folders(file: Path, paths: list[str]) -> None:
    """Overwrite these paths in the string table, where patchelf would leave their old text."""
    stale = [os.fsencode(path) for path in paths if "/" in path]
    binary = elf.read(file) if stale else None
    if binary is None or ".dynstr" not in binary.sections:
        return
    start, size = binary.sections[".dynstr"]
    with file.open("r+b") as opened:
        opened.seek(start)
        texts = opened.read(size).split(b"\0")
        for index, text in enumerate(texts):
            if any(path in text for path in stale):
                texts[index] = os.fsencode(_blanked(os.fsdecode(text)))
        opened.seek(start)
        opened.write(b"\0".join(texts))


def _blanked(path: str) -> str:
    # The last name stays, since the linker lets a symbol share the end of another string.
    folder, _, name = path.rpartition("/")
    return f"{'X' * len(os.fsencode(folder))}/{name}"
