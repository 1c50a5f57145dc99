"""`##NAME##` placeholders, and conditions on their values."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any

from msgspec import Struct, field

from polywheel._base.errors import ConfigError

NAME = r"[A-Za-z][A-Za-z0-9_]*"
_PLACEHOLDER = re.compile(f"##({NAME})##")
_CONDITION = re.compile(rf"(!?) *({NAME})|({NAME}) *(!=|==?) *(.*)")
_FALSE = ("", "0", "false", "off", "no")


class Placeholders(Struct, frozen=True):
    values: Mapping[str, str]
    """By name, in upper case."""
    withheld: Mapping[str, str] = field(default_factory=dict)
    """Names that cannot be used here, each with the way to make it usable."""

    def with_values(self, values: Mapping[str, str]) -> Placeholders:
        return Placeholders({**self.values, **values}, self.withheld)

    def fill(self, text: str, where: str) -> str:
        """Fill in one pass, so that a value is never read as a template itself."""

        def value(found: re.Match[str]) -> str:
            if found[1].upper() in self.values or "\n" not in text:
                return self._value(found[1], where)
            line = text.count("\n", 0, found.start()) + 1
            return self._value(found[1], f"{where}:{line}")

        return _PLACEHOLDER.sub(value, text)

    def fill_file(self, data: bytes, where: str) -> bytes:
        """Every byte outside a placeholder stays as it is. A binary file has no placeholders."""
        if b"\0" in data:
            return data
        text = data.decode(errors="surrogateescape")
        return self.fill(text, where).encode(errors="surrogateescape")

    def fill_table(self, data: Any, where: str) -> Any:
        if isinstance(data, dict):
            return {self.fill(k, where): self.fill_table(v, where) for k, v in data.items()}
        if isinstance(data, list | tuple):
            return [self.fill_table(item, where) for item in data]
        return self.fill(data, where) if isinstance(data, str) else data

    def hold(self, conditions: Iterable[str], where: str) -> bool:
        # Each is read, so that a mistake is not hidden behind one that is false today.
        results = [self._holds(condition, where) for condition in conditions]
        return all(results)

    def _holds(self, condition: str, where: str) -> bool:
        found = _CONDITION.fullmatch(condition.strip())
        if found is None:
            raise ConfigError(
                f"{where}: {condition!r} is not a condition",
                hint="write NAME, !NAME, NAME=value or NAME!=value",
            )
        negated, switch, name, relation, wanted = found.groups()
        if switch:
            return (self._value(switch, where).lower() in _FALSE) == bool(negated)
        return (self._value(name, where) == wanted) == (relation != "!=")

    def _value(self, name: str, where: str) -> str:
        key = name.upper()
        if key in self.values:
            return self.values[key]
        if key == "HASH":
            return "#"
        if key in self.withheld:
            raise ConfigError(f"{where}: ##{name}## has no value here", hint=self.withheld[key])
        raise ConfigError(
            f"{where}: unknown placeholder ##{name}##",
            details=[f"known: {', '.join(sorted(self.values))}"],
            hint="correct it, define it in `values`, or write ##HASH## for a plain #",
        )
