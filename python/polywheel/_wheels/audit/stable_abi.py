"""A library that claims torch's stable ABI calls torch through its C functions alone."""

from __future__ import annotations

import re

from polywheel._base import globs
from polywheel._wheels.audit.findings import Findings, Subject, some

# A function, variable, vtable or type of one of torch's C++ namespaces, or its Python bindings.
_UNSTABLE = re.compile(r"_Z(?:T[VISHWT]|GV)?Z?N[KVRO]*(?:2at|3c10|4c10d|5torch|6caffe2)|THP[A-Z]")


def check(subject: Subject, findings: Findings) -> tuple[str, ...]:
    """Return the members that were held to it."""
    policy = subject.policy
    held = []
    for name, binary in subject.binaries.items():
        module = policy.modules.get(name)
        if not (module and module.stable_abi) and not globs.matches(name, policy.stable_abi):
            continue
        held.append(name)
        if unstable := [_readable(symbol) for symbol in binary.imports if _UNSTABLE.match(symbol)]:
            findings.fault(
                f"{name} uses {some(set(unstable))}, outside torch's stable ABI",
                "include only torch/csrc/stable and torch/headeronly, or drop `stable-abi`",
            )
    return tuple(held)


def _readable(symbol: str) -> str:
    """Spell out the leading names of a mangled symbol, which is enough to find it in a source."""
    names, rest = [], re.sub(r"^_Z\D*", "", symbol)
    while found := re.match(r"[0-9]+", rest):
        end = found.end() + int(found[0])
        names.append(rest[found.end() : end])
        rest = rest[end:]
    return "::".join(names) or symbol
