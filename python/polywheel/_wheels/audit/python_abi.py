"""A wheel's Python and ABI tags are true of the modules in it."""

from __future__ import annotations

import importlib.util
import json
import re
import shutil
import sys
import tempfile
from pathlib import Path

from polywheel._base import process, state
from polywheel._base.context import Context
from polywheel._base.errors import CommandError, SdkError
from polywheel._wheels.audit.findings import Findings, Subject, some
from polywheel._wheels.content import Content, opened
from polywheel._wheels.elf import Elf

_FOR_ONE_PYTHON = re.compile(r"\.(?:cpython-|cp)([0-9]+[a-z]*)(?:-[^/.]+)?\.(?:so|pyd)$")
_RETAG = "build each module for the Python and ABI that the wheel's tags name"


def check(ctx: Context, subject: Subject, findings: Findings) -> tuple[str, ...]:
    """Return the members that could be imported, and pass because they never are."""
    policy = subject.policy
    plain = {name for name, module in policy.modules.items() if module.abi == "none"}
    excused = []
    abis = policy.abi.split(".")
    tags = f"{policy.python}-{policy.abi}"
    misnamed = set()
    for name in sorted(subject.members):
        found = _FOR_ONE_PYTHON.search(name)
        # A module for Python 3.7 or older may leave the ABI's letters out of its name.
        if found and not any(re.fullmatch(f"cp{found[1]}m?u?", abi) for abi in abis):
            misnamed.add(name)
            findings.fault(f"{name} is for cp{found[1]} alone, and the wheel says {tags}", _RETAG)
    for name, binary in subject.binaries.items():
        used = {symbol for symbol in binary.imports if symbol.startswith(("Py", "_Py"))}
        if name in misnamed or not used:
            continue
        if abis == ["none"] and binary.is_module:
            if name in plain or name in policy.not_imported:
                excused.append(name)
            else:
                findings.fault(f"{name} is a CPython module, and the wheel says {tags}", _RETAG)
        elif "abi3" in abis:
            oldest = min(map(int, re.findall(r"cp3([0-9]+)", policy.python)), default=2)
            if beyond := _beyond_abi3(ctx, subject.members[name], binary, used, f"3.{oldest}"):
                findings.fault(
                    f"{name} uses {some(beyond)}, outside the stable ABI of Python 3.{oldest}",
                    'keep to the limited API, or use abi = "cpython"',
                )
    return tuple(excused)


def _beyond_abi3(
    ctx: Context, content: Content, binary: Elf, used: set[str], oldest: str
) -> list[str]:
    """Ask abi3audit, once for each set of Python's symbols."""
    spec = importlib.util.find_spec("abi3info")
    if spec is None or spec.origin is None:
        raise SdkError("abi3audit was not found", hint="run `pip install abi3audit`")
    exported = {name for name in binary.python_exports if not name.startswith("PyInit_")}
    question = ("abi3audit", oldest, sorted(used | exported))
    reported = state.cached_probe(
        ctx, list[str], question, [spec.origin], lambda: _ask(ctx, content, oldest)
    )
    # abi3audit also lists the module's own functions whose names happen to start with `Py`.
    return [symbol for symbol in reported if symbol.split()[0] in used]


def _ask(ctx: Context, content: Content, oldest: str) -> list[str]:
    with tempfile.TemporaryDirectory(prefix="polywheel-audit-") as folder:
        module = Path(folder, "module.abi3.so")
        with opened(content) as source, module.open("wb") as copy:
            shutil.copyfileobj(source, copy)
        flags = ["--report", "--strict", "--assume-minimum-abi3", oldest]
        done = process.capture(
            ctx, [sys.executable, "-m", "abi3audit", *flags, module], cwd=module.parent, check=False
        )
    if not done.output.strip():
        raise CommandError(
            f"abi3audit {process.describe_exit(done.code)}", details=done.errors.splitlines()
        )
    (report,) = json.loads(done.output)["specs"].values()
    result = report["object"]["result"]
    later = [f"{name} (new in {added})" for name, added in result["future_abi3_objects"].items()]
    return sorted([*result["non_abi3_symbols"], *later])
