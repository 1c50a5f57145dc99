"""Makes the copy of a binary that ships: stripped, and with only the run paths it is given."""

from __future__ import annotations

import mmap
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
    edits = [arg for old in by_path for arg in ("--replace-needed", old, posixpath.basename(old))]
    if soname and soname != binary.soname:
        edits += ["--set-soname", soname]
    repath = tuple(run_paths) != binary.run_paths
    if not (edits or repath or strip):
        return source

    with files.replacing(result) as copy:
        if strip:  # Before patchelf, whose added segments some versions of strip damage.
            process.run(ctx, [_strip(ctx), "--strip-unneeded", "-o", copy, source])
        else:
            shutil.copyfile(source, copy)
        copy.chmod(0o755)

        def patchelf(*args: str) -> None:
            process.run(ctx, [own_program(ctx, "patchelf"), *args, copy], what=f"patching {source}")

        if edits:
            patchelf(*edits)
        if repath:
            # RPATH rather than RUNPATH, so that LD_LIBRARY_PATH cannot swap a bundled library.
            # Setting it also overwrites the old text, which removing it would leave in the file.
            patchelf("--force-rpath", "--set-rpath", ":".join(run_paths))
            if not run_paths:
                patchelf("--remove-rpath")
        _blank_folders(copy, by_path)
    files.write(seal, digests.of(result))
    return result


def _strip(ctx: Context) -> Path:
    found = ctx.which(ctx.value("STRIP") or "strip") or ctx.which("llvm-strip")
    if found is None:
        raise SdkError("strip was not found", hint="install binutils, or name the program in STRIP")
    return found


def _blank_folders(file: Path, paths: list[str]) -> None:
    """patchelf leaves a replaced name in the string table, and other names may share its end."""
    if not paths:
        return
    with file.open("r+b") as opened, mmap.mmap(opened.fileno(), 0) as data:
        for path in paths:
            length = len(posixpath.dirname(path).encode())
            while length > 1 and (at := data.find(path.encode() + b"\0")) >= 0:
                data[at : at + length] = b"X" * length
