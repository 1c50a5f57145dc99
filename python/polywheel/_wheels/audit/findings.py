"""What the checks share: the wheel that they look at, and what they have found."""

from __future__ import annotations

from collections.abc import Iterable

from msgspec import Struct, field

from polywheel._base.context import Context
from polywheel._base.errors import AuditError
from polywheel._wheels.audit.policy import Policy
from polywheel._wheels.content import Members
from polywheel._wheels.elf import Elf

_MOST_FAULTS = 30


class Subject(Struct, frozen=True):
    policy: Policy
    members: Members
    elves: dict[str, Elf]
    """Every ELF member, device code included."""

    @property
    def binaries(self) -> dict[str, Elf]:
        """The libraries and programs that run on the wheel's processor."""
        wanted = self.policy.processor
        return {name: elf for name, elf in self.elves.items() if elf.processor == wanted}


class Findings(Struct):
    faults: list[str] = field(default_factory=list)
    remedies: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    fatal: bool = False
    """Even a wheel for this machine alone is refused."""

    def fault(self, problem: str, remedy: str) -> None:
        self.faults.append(problem)
        if remedy not in self.remedies:
            self.remedies.append(remedy)

    def conclude(self, ctx: Context, policy: Policy) -> None:
        lenient = policy.local and not self.fatal
        for warning in self.warnings + (self.faults if lenient else []):
            ctx.report.warn(f"{policy.wheel}: {warning}")
        if self.faults and not lenient:
            more = len(self.faults) - _MOST_FAULTS
            raise AuditError(
                f"{policy.wheel} fails the audit",
                details=self.faults[:_MOST_FAULTS] + ([f"and {more} more"] if more > 0 else []),
                hint="; ".join(self.remedies),
            )


def some(items: Iterable[str], most: int = 4) -> str:
    names = sorted(items)
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
