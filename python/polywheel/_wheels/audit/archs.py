"""Each arch that a wheel was built for has its code in it."""

from __future__ import annotations

import re

from polywheel._backends.model import Arch
from polywheel._wheels import device_code
from polywheel._wheels.audit.findings import Findings, Subject, some
from polywheel._wheels.family import has_ptx

_CPU_LEVEL = re.compile(r"x86-64-v([0-9])")


def check(subject: Subject, findings: Findings) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the archs that were proven, and all the device code that was seen."""
    policy = subject.policy
    by_member = {
        name: {code.label for code in device_code.find(content, subject.elves.get(name), name)}
        for name, content in subject.members.items()
    }
    present = set().union(*by_member.values())
    # Vendors' archives cannot be read, so device files in which nothing is known count as given.
    vouched = policy.device_files and not any(map(by_member.get, policy.device_files))
    proven = []
    for arch in policy.archs:
        missing = [label for label in _expected(arch) if not _is_present(label, present)]
        if not missing:
            proven.append(arch.name)
        elif not vouched:
            held = f"only {some(present, 12)}" if present else "none at all"
            problem = f"it has no device code for {', '.join(missing)}; it has {held}"
            if policy.archs_required:
                # pip hides a build's warnings, and would install a CPU-only wheel in silence.
                findings.fatal |= not present
                findings.fault(problem, "compile for each arch in POLYWHEEL_ARCHS, or trim `archs`")
            else:
                findings.warnings.append(problem)
    _check_cpu_level(subject, findings)
    return tuple(proven), tuple(sorted(present))


def _expected(arch: Arch) -> list[str]:
    """Return nothing for an arch whose code has no mark that can be read."""
    if arch.name.startswith("gfx"):
        return list(arch.spellings or [arch.name])
    if arch.name.startswith("sm_"):
        return [arch.name, f"{arch.name} PTX"] if has_ptx(arch) else [arch.name]
    return []


def _is_present(label: str, present: set[str]) -> bool:
    """Code for `gfx942:xnack+` counts as gfx942's, and code for plain `gfx942` runs either way."""
    name, *features = label.split(":")
    for other in present:
        other_name, *other_features = other.split(":")
        if other_name == name and (not features or set(other_features) <= set(features)):
            return True
    return False


def _check_cpu_level(subject: Subject, findings: Findings) -> None:
    levels = [int(found[1]) for a in subject.policy.archs if (found := _CPU_LEVEL.match(a.name))]
    for name, binary in subject.binaries.items():
        if levels and binary.cpu_level > max(levels):
            findings.fault(
                f"{name} needs x86-64-v{binary.cpu_level}, in a wheel for x86-64-v{max(levels)}",
                "compile with the CFLAGS and CXXFLAGS that the plugin script is given",
            )
