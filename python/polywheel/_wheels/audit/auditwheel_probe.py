"""Runs in a process of its own, so that auditwheel's imports and memory stay out of polywheel's.

Its command line cannot give a verdict that leaves some libraries out without also repairing.
"""

import glob
import sys
from pathlib import Path

from auditwheel.error import InvalidLibcError
from auditwheel.libc import Libc
from auditwheel.wheel_abi import analyze_wheel_abi


def verdict(libc: Libc | None, wheel: str, levels: str, excluded: list[str]) -> str:
    found = analyze_wheel_abi(
        libc,
        None,
        Path(wheel),
        frozenset(map(glob.escape, excluded)),
        disable_isa_ext_check=levels == "any-level",
        allow_graft=False,
    )
    return str(found.overall_policy.name)


if __name__ == "__main__":
    _, wheel, answer, levels, *excluded = sys.argv
    try:
        tag = verdict(None, wheel, levels, excluded)
    except InvalidLibcError:
        # A module that calls nothing in libc does not name one.
        tag = verdict(Libc.detect(), wheel, levels, excluded)
    Path(answer).write_text(tag)
