"""A wheel's platform tag, given or found, is true of all its binaries."""

from __future__ import annotations

from polywheel._wheels.audit.findings import Findings, Subject, some
from polywheel._wheels.audit.policy import processor_of

# A library for any other processor may be a device's firmware.
_HOSTS = ("x86_64", "aarch64")


def check(subject: Subject, verdict: str | None, findings: Findings) -> None:
    remedy = "give the wheel the tag of the system that its binaries were built for"
    policy = subject.policy
    for tag in (policy.platform or verdict or "any").split("."):
        processor = processor_of(tag)
        has_own = any(elf.processor == processor for elf in subject.elves.values() if elf.processor)
        hosts = () if has_own or (policy.provided and not policy.platform) else _HOSTS
        foreign = [
            f"{name} (Linux {elf.processor})"
            for name, elf in subject.elves.items()
            if elf.processor not in (None, processor)
            and (elf.is_module or (elf.processor in hosts and name not in policy.device_files))
        ]
        if foreign:
            findings.fault(f"its tag is {tag}, and it holds {some(foreign)}", remedy)
        elif tag.startswith("musllinux") and any(
            "libc.so.6" in binary.needed for binary in subject.binaries.values()
        ):
            findings.fault(f"its tag is {tag}, and its binaries need glibc ({verdict})", remedy)
