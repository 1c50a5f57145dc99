"""What the checks share: the wheel that they look at, and the faults that they have found."""

from __future__ import annotations

from collections.abc import Iterable

from msgspec import Struct, field

from polywheel._base.context import Context
from polywheel._base.errors import AuditError
from polywheel._wheels import elf
from polywheel._wheels.audit.policy import Policy
from polywheel._wheels.content import Members
from polywheel._wheels.elf import Elf

_MOST_FAULTS_SHOWN = 30


class AuditedWheel(Struct, frozen=True):
    """A wheel's members, and the policy that they are checked against."""

    policy: Policy
    members: Members
    elf_files: dict[str, Elf]
    """Every ELF member, including device code and the binaries of other processors."""
    binaries: dict[str, Elf]
    """The libraries and programs that run on the wheel's processor."""

    @classmethod
    def read(cls, members: Members, policy: Policy) -> AuditedWheel:
        """Parse each ELF member once, for all the checks."""
        elf_files = {}
        binaries = {}
        for name in sorted(members):
            binary = elf.read(members[name], name)
            if binary is None:
                continue
            elf_files[name] = binary
            if binary.processor == policy.processor:
                binaries[name] = binary
        return cls(policy=policy, members=members, elf_files=elf_files, binaries=binaries)


class Findings(Struct):
    """Collects the faults and warnings of all the checks, so that one run shows them all."""

    faults: list[str] = field(default_factory=list)
    remedies: list[str] = field(default_factory=list)
    """The distinct remedies, which make the error's hint. They do not pair up with `faults`."""
    warnings: list[str] = field(default_factory=list)
    fatal: bool = False
    """Fail the audit even with `Policy.local`, which otherwise turns faults into warnings."""

    def fault(self, problem: str, remedy: str) -> None:
        """Record a fault. A remedy that several faults share is shown once."""
        self.faults.append(problem)
        if remedy not in self.remedies:
            self.remedies.append(remedy)

    def warn(self, problem: str) -> None:
        """Record a problem that does not fail the audit."""
        self.warnings.append(problem)

    def report(self, ctx: Context, policy: Policy) -> None:
        """Show the warnings, then raise one error for all the faults."""
        for warning in self.warnings:
            ctx.report.warn(f"{policy.wheel}: {warning}")
        if policy.local and not self.fatal:
            for fault in self.faults:
                ctx.report.warn(f"{policy.wheel}: {fault}")
        elif self.faults:
            details = self.faults[:_MOST_FAULTS_SHOWN]
            if len(self.faults) > len(details):
                details.append(f"and {len(self.faults) - len(details)} more")
            raise AuditError(
                f"{policy.wheel} fails the audit", details=details, hint="; ".join(self.remedies)
            )


def short_list(items: Iterable[str], most: int = 4) -> str:
    """List names for a message, in sorted order: `a, b, c, d and 3 more`."""
    names = sorted(items)
    text = ", ".join(names[:most])
    if len(names) > most:
        text += f" and {len(names) - most} more"
    return text
