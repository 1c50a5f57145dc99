"""The size budget, and what a wheel that breaks it is made of."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

from polywheel._base.errors import AuditError
from polywheel._base.events import amount
from polywheel._config.limits import parse_budget
from polywheel._wheels import device_code, elf
from polywheel._wheels.content import Members

_LISTED = 8


def check_budget(
    wheel: str, size: int, budget: str, packed: Mapping[str, int], members: Members
) -> None:
    """`packed` gives each member's size in the wheel."""
    if size <= parse_budget(budget):
        return
    ranked = Counter(packed).most_common()
    lines = [f"{amount(part):>9}  {part / size:4.0%}  {name}" for name, part in ranked[:_LISTED]]
    if rest := ranked[_LISTED:]:
        part = sum(part for _, part in rest)
        lines.append(f"{amount(part):>9}  {part / size:4.0%}  {len(rest)} more")
    by_arch: Counter[str] = Counter()
    for name, content in members.items():
        for code in device_code.find(content, elf.read(content, name), name):
            by_arch[code.label] += code.size
    hint = "leave files out with `exclude`, or raise `size-budget`"
    if by_arch:
        lines.append("device code, before the wheel's compression:")
        lines += [f"{amount(part):>9}  {arch}" for arch, part in by_arch.most_common()]
    if len(by_arch) > 1:
        hint = f'`layout = "split"` gives each arch a wheel; or {hint}'
    raise AuditError(
        f"{wheel} weighs {amount(size)}, which is over the size budget of {budget}",
        details=lines,
        hint=hint,
    )
