"""Builds the command for a script, which may lack its executable bit or have Windows line ends."""

from __future__ import annotations

import codecs
import os
import re
from pathlib import Path

_SHELLS = ("sh", "bash", "dash", "zsh", "ksh")


def command(script: Path) -> list[str]:
    """Return the command that runs `script`, which may also be a compiled program."""
    data = script.read_bytes()
    if data.startswith(b"\x7fELF"):
        return [str(script)]
    text = _clean_text(data)
    interpreter = _interpreter(script, text)
    is_clean_on_disk = os.fsencode(text) == data
    # A NUL means an appended binary payload. It cannot go in an argument, so run the file itself.
    if is_clean_on_disk or not _is_shell(interpreter) or "\0" in text:
        return [*interpreter, str(script)]
    # A shell treats a BOM or a carriage return as part of a word. So pass the cleaned text with
    # `-c`, and the script's path as $0. `-c` leaves BASH_SOURCE unset, so replace that with $0.
    text = re.sub(r"(\$\{?)BASH_SOURCE(\[0\])?", r"\g<1>0", text)
    return [*interpreter, "-c", text, str(script)]


def _clean_text(data: bytes) -> str:
    """Return a script's text with no byte order mark, and with Unix line ends."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = data.decode("utf-16", errors="replace")
    else:
        text = os.fsdecode(data.removeprefix(codecs.BOM_UTF8))
    # A script with no line feed at all may end its lines with a carriage return alone.
    line_end = "\r\n" if "\n" in text else "\r"
    return text.replace(line_end, "\n")


def _interpreter(script: Path, text: str) -> list[str]:
    """Return the program of the `#!` line and its one argument, as the kernel would split them."""
    if text.startswith("#!"):
        first_line = text[2:].partition("\n")[0]
        return first_line.strip().split(None, 1)
    return ["python"] if script.suffix == ".py" else ["bash"]


def _is_shell(interpreter: list[str]) -> bool:
    words = " ".join(interpreter).split()  # The shell may follow `env` or `env -S`.
    return any(os.path.basename(word) in _SHELLS for word in words)
