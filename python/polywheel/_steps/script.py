"""How to start a script, whatever its run bit and its line ends."""

from __future__ import annotations

import codecs
import os
import re
from pathlib import Path

_SHELLS = ("sh", "bash", "dash", "zsh", "ksh")


def command(script: Path) -> list[str]:
    data = script.read_bytes()
    if data.startswith(b"\x7fELF"):
        return [str(script)]
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = data.decode("utf-16", errors="replace")
    else:
        text = os.fsdecode(data.removeprefix(codecs.BOM_UTF8))
    text = text.replace("\r\n" if "\n" in text else "\r", "\n")
    if text.startswith("#!"):
        interpreter = text[2:].partition("\n")[0].strip().split(None, 1)
    else:
        interpreter = ["python" if script.suffix == ".py" else "bash"]
    is_shell = any(os.path.basename(word) in _SHELLS for word in " ".join(interpreter).split())
    if os.fsencode(text) == data or not is_shell or "\0" in text:
        return [*interpreter, str(script)]
    # A shell takes a BOM or a carriage return for part of a word. It is handed clean text, with
    # $0 as the script's path. BASH_SOURCE is unset for such text, and means the same as $0 here.
    text = re.sub(r"(\$\{?)BASH_SOURCE(\[0\])?", r"\g<1>0", text)
    return [*interpreter, "-c", text, str(script)]
