"""Proves that a wheel is fit to ship, and finds its true platform tag."""

from __future__ import annotations

from msgspec import Struct

from polywheel._base.context import Context
from polywheel._wheels import elf
from polywheel._wheels.audit import (
    archs,
    build_paths,
    claims,
    libraries,
    manylinux,
    platform_tag,
    python_abi,
    stable_abi,
)
from polywheel._wheels.audit.findings import Findings, Subject
from polywheel._wheels.audit.policy import Policy
from polywheel._wheels.content import Members


class Verdict(Struct, frozen=True):
    platform: str | None
    """The widest tag that is true. None when nothing in the wheel runs on the processor."""
    record: dict[str, bytes]
    """Files for the dist-info folder, which let the wheel be audited without its project."""
    outside: tuple[str, ...] = ()
    """The libraries that it needs from elsewhere, the system's apart."""
    device_code: tuple[str, ...] = ()


def audit(ctx: Context, members: Members, policy: Policy) -> Verdict:
    """Run every check, and raise one error that lists all the faults."""
    findings = Findings()
    verdict = examine(ctx, subject_of(members, policy), findings)
    findings.conclude(ctx, policy)
    return verdict


def subject_of(members: Members, policy: Policy) -> Subject:
    described = {name: elf.read(members[name], name) for name in sorted(members)}
    return Subject(policy, members, {name: found for name, found in described.items() if found})


def examine(ctx: Context, subject: Subject, findings: Findings) -> Verdict:
    outside = libraries.check(subject, findings)
    platform = manylinux.check(ctx, subject, findings)
    platform_tag.check(subject, platform, findings)
    not_imported = python_abi.check(ctx, subject, findings)
    stable = stable_abi.check(subject, findings)
    build_paths.check(subject, findings)
    proven, device_code = archs.check(subject, findings)
    record = claims.write(
        claims.Claims(outside=outside, not_imported=not_imported, stable_abi=stable, archs=proven)
    )
    return Verdict(platform, record, outside, device_code)
