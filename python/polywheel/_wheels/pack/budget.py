"""Enforces the size budget, and says what a wheel that exceeds it is made of."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

from polywheel._base.errors import AuditError
from polywheel._base.events import amount
from polywheel._config.limits import parse_budget
from polywheel._wheels import device_code, elf
from polywheel._wheels.content import Members

_MOST_MEMBERS_SHOWN = 8


def check_budget(
    wheel_name: str, *, size: int, budget: str, packed_sizes: Mapping[str, int], members: Members
) -> None:
    """Refuse a wheel that is over the budget.

    The error lists the largest members, and the size of each arch's device code. `packed_sizes`
    holds each member's compressed size.
    """
    if size <= parse_budget(budget):
        return
    details = _describe_largest(packed_sizes, size)
    arch_sizes = _device_code_sizes(members)
    if arch_sizes:
        details.append("device code, before the wheel's compression:")
        for arch, arch_size in arch_sizes.most_common():
            details.append(f"{amount(arch_size):>9}  {arch}")

    hint = "leave files out with `exclude`, or raise `size-budget`"
    if len(arch_sizes) > 1:
        hint = f'`layout = "split"` gives each arch a wheel; or {hint}'
    raise AuditError(
        f"{wheel_name} weighs {amount(size)}, which is over the size budget of {budget}",
        details=details,
        hint=hint,
    )


def _describe_largest(packed_sizes: Mapping[str, int], wheel_size: int) -> list[str]:
    """Return a line for each of the largest members, and one for all the rest."""
    ranked = Counter(packed_sizes).most_common()
    rows = ranked[:_MOST_MEMBERS_SHOWN]
    rest = ranked[_MOST_MEMBERS_SHOWN:]
    if rest:
        rows.append((f"{len(rest)} more", sum(size for _, size in rest)))
    return [f"{amount(size):>9}  {size / wheel_size:4.0%}  {name}" for name, size in rows]


def _device_code_sizes(members: Members) -> Counter[str]:
    """Add up the bytes of device code for each arch."""
    sizes: Counter[str] = Counter()
    for name, content in members.items():
        for code in device_code.find(content, elf.read(content, name), name):
            sizes[code.label] += code.size
    return sizes
