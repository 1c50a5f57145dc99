"""The `##NAME##` placeholders of declared wheels, and conditions on their values."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any

from msgspec import Struct, field

from polywheel._base.errors import ConfigError

NAME = r"[A-Za-z][A-Za-z0-9_]*"
_PLACEHOLDER = re.compile(f"##({NAME})##")
# `NAME` or `!NAME`.
_SWITCH = re.compile(rf"(?P<negated>!?) *(?P<name>{NAME})")
# `NAME=value`, `NAME==value` or `NAME!=value`.
_COMPARISON = re.compile(rf"(?P<name>{NAME}) *(?P<operator>!=|==?) *(?P<value>.*)")
_OFF = ("", "0", "false", "off", "no")


class Placeholders(Struct, frozen=True):
    """The values for one wheel. Each `where` argument names the config key or file for errors."""

    values: Mapping[str, str]
    """By name, in upper case."""
    withheld: Mapping[str, str] = field(default_factory=dict)
    """Names that cannot be used here, each with a hint on how to make it usable."""

    def with_values(self, values: Mapping[str, str]) -> Placeholders:
        """Return a copy that has these values too."""
        return Placeholders({**self.values, **values}, self.withheld)

    def fill(self, text: str, where: str) -> str:
        """Fill in a text in one pass, so that a value is never read as a template itself."""

        def value_for(placeholder: re.Match[str]) -> str:
            name = placeholder[1]
            # Counting lines is needed only for an error, so skip it for a name that has a value.
            if name.upper() in self.values or "\n" not in text:
                return self._value(name, where)
            line = text.count("\n", 0, placeholder.start()) + 1
            return self._value(name, f"{where}:{line}")

        return _PLACEHOLDER.sub(value_for, text)

    def fill_each(self, texts: Iterable[str], where: str) -> list[str]:
        return [self.fill(text, where) for text in texts]

    def fill_file(self, data: bytes, where: str) -> bytes:
        """Fill in a file's content. Every byte outside a placeholder stays as it is."""
        if b"\0" in data:  # A binary file has no placeholders.
            return data
        text = data.decode(errors="surrogateescape")
        return self.fill(text, where).encode(errors="surrogateescape")

    def fill_table(self, data: Any, where: str) -> Any:
        """Fill in every key and string of a TOML value."""
        if isinstance(data, str):
            return self.fill(data, where)
        if isinstance(data, list | tuple):
            return [self.fill_table(item, where) for item in data]
        if isinstance(data, dict):
            table = {}
            for key, value in data.items():
                filled_key = self.fill(key, where)
                table[filled_key] = self.fill_table(value, where)
            return table
        return data

    def conditions_hold(self, conditions: Iterable[str], where: str) -> bool:
        """Say whether all the conditions of a `when` hold."""
        # Evaluate every condition, so that a false one cannot hide a mistake in a later one.
        results = [self._holds(condition, where) for condition in conditions]
        return all(results)

    def _holds(self, condition: str, where: str) -> bool:
        switch = _SWITCH.fullmatch(condition.strip())
        if switch:
            is_on = self._value(switch["name"], where).lower() not in _OFF
            return not is_on if switch["negated"] else is_on
        comparison = _COMPARISON.fullmatch(condition.strip())
        if comparison:
            is_equal = self._value(comparison["name"], where) == comparison["value"]
            return not is_equal if comparison["operator"] == "!=" else is_equal
        raise ConfigError(
            f"{where}: {condition!r} is not a condition",
            hint="write NAME, !NAME, NAME=value or NAME!=value",
        )

    def _value(self, name: str, where: str) -> str:
        """Return a placeholder's value, or explain why it has none."""
        key = name.upper()
        if key in self.values:
            return self.values[key]
        if key == "HASH":  # ##HASH## is the escape for a literal `#`.
            return "#"
        if key in self.withheld:
            raise ConfigError(f"{where}: ##{name}## has no value here", hint=self.withheld[key])
        raise ConfigError(
            f"{where}: unknown placeholder ##{name}##",
            details=[f"known: {', '.join(sorted(self.values))}"],
            hint="correct it, define it in `values`, or write ##HASH## for a plain #",
        )
