"""Turns parsed TOML into tables, forgiving what is unambiguous and listing every mistake.

`msgspec.convert` alone would stop at the first mistake, and would refuse one item for a list.
Throughout, `kind` is the type that a value should have and `where` is its dotted key.
"""

from __future__ import annotations

import re
import shlex
import types
import typing
from typing import Annotated, Any, Literal, TypeVar, Union

import msgspec

from polywheel._base.errors import ConfigError, near_match

T = TypeVar("T")

# Takes the place of a value whose mistake has been noted.
_INVALID = object()
_MOST_PROBLEMS_SHOWN = 50
_TYPE_NAMES = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "a string",
    list: "a list",
    dict: "a table",
}
# A key that TOML can spell without quotes.
_BARE_KEY = re.compile(r"[A-Za-z0-9_-]+")
# These keys hold a command line's arguments, so a single string is split as a shell would.
_ARGUMENTS_KEY = re.compile(r"(-flags|\.generate\[\d+\])$")


def decode(data: object, kind: type[T], where: str) -> T:
    """Return `data` as `kind`, or raise one error that lists all that is wrong with it."""
    decoder = Decoder()
    value = decoder.decode(data, kind, where)
    if decoder.problems or value is None:
        raise error_listing(where, decoder.problems)
    return value


def error_listing(source: str, problems: list[str]) -> ConfigError:
    """Return the error that lists the mistakes in a file or a table."""
    details = problems[:_MOST_PROBLEMS_SHOWN]
    if len(problems) > len(details):
        details.append(f"and {len(problems) - len(details)} more")
    noun = "mistake" if len(problems) == 1 else "mistakes"
    return ConfigError(
        f"{source} has {len(problems)} {noun}",
        details=details,
        hint="correct them and run again; `polywheel schema` describes every key",
    )


def dotted(where: str, key: str) -> str:
    """Add a key to a dotted key, in quotes if TOML needs them: `extensions."acme._C"`."""
    if not _BARE_KEY.fullmatch(key):
        key = msgspec.json.encode(key).decode()
    return f"{where}.{key}"


class Decoder:
    """Collects mistakes, and leaves each wrong value out so that the rest can still be checked."""

    def __init__(self) -> None:
        self.problems: list[str] = []

    def decode(self, data: object, kind: type[T], where: str) -> T | None:
        """Return `data` as `kind`, or None if nothing of it is usable. See `problems` too."""
        value = self._value(data, kind, where)
        if value is _INVALID:
            return None
        return typing.cast(T, value)

    def _value(self, data: Any, kind: Any, where: str) -> Any:
        """Decode a value of any type, or return `_INVALID`."""
        origin, args = typing.get_origin(kind), typing.get_args(kind)
        if kind is Any:
            return data
        if origin in (Union, types.UnionType):
            # TOML has no null, so None is only ever a default.
            return self._union(data, [arg for arg in args if arg is not type(None)], where)
        if origin is Literal:
            return self._literal(data, args, where)
        if origin in (tuple, list):
            return self._sequence(data, origin, args[0], where)
        if origin is dict:
            return self._mapping(data, args[1], where)
        if isinstance(kind, type) and issubclass(kind, msgspec.Struct):
            return self._table(data, kind, where)
        return self._scalar(data, kind, where)

    def _scalar(self, data: Any, kind: Any, where: str) -> Any:
        """Decode a string, number or boolean. A whole number serves as a string."""
        if kind is str and type(data) is int:  # Not isinstance, as a bool is an int.
            return str(data)
        if isinstance(data, str) and "\0" in data:
            return self._reject(where, "holds a NUL character")
        try:
            # The reader keeps a TOML float as its text, so that 3.10 is not taken for 3.1.
            return msgspec.convert(data, kind, strict=kind is not float)
        except msgspec.ValidationError as error:
            if typing.get_origin(kind) is not Annotated and kind in _TYPE_NAMES:
                return self._reject_type(data, kind, where)
            return self._reject(where, str(error))

    def _literal(self, data: Any, allowed: tuple[Any, ...], where: str) -> Any:
        """Decode one of a fixed set of words, in any case."""
        value = data.lower() if isinstance(data, str) else data
        if value in allowed:
            return value
        names = [str(item) for item in allowed]
        advice = near_match(str(data), names)
        return self._reject(where, f"{data!r} is not one of {', '.join(names)}{advice}")

    def _union(self, data: Any, kinds: list[Any], where: str) -> Any:
        """Decode as the first type that fits. If none does, report on the one that came closest."""
        failures = []
        for kind in kinds:
            attempt = Decoder()
            value = attempt._value(data, kind, where)
            if not attempt.problems:
                return value
            failures.append((value, attempt.problems))
        # A type that left a usable value had the right shape, and only some part of it was wrong.
        partly_usable = [(value, problems) for value, problems in failures if value is not _INVALID]
        value, problems = (partly_usable or failures)[0]
        self.problems += problems
        return value

    def _sequence(self, data: Any, container: Any, item_kind: Any, where: str) -> Any:
        """Decode a list, or a single item that stands for a list of one."""
        if isinstance(data, str) and _ARGUMENTS_KEY.search(where):
            try:
                data = shlex.split(data)
            except ValueError as error:
                return self._reject(where, f"{str(error).lower()}; write one argument per item")
        elif type(data) in (str, int):
            data = [data]
        elif not isinstance(data, list | tuple):
            return self._reject_type(data, list, where)
        items = []
        for index, item in enumerate(data):
            value = self._value(item, item_kind, f"{where}[{index}]")
            if value is not _INVALID:
                items.append(value)
        return container(items)

    def _mapping(self, data: Any, value_kind: Any, where: str) -> Any:
        """Decode a table whose keys the user chooses."""
        if not isinstance(data, dict):
            return self._reject_type(data, dict, where)
        mapping = {}
        for key, item in data.items():
            value = self._value(item, value_kind, dotted(where, key))
            if value is not _INVALID:
                mapping[key] = value
        return mapping

    def _table(self, data: Any, kind: type[msgspec.Struct], where: str) -> Any:
        """Decode a table whose keys are the fields of a struct."""
        if not isinstance(data, dict):
            return self._reject_type(data, dict, where)
        fields = {field.encode_name: field for field in msgspec.structs.fields(kind)}
        values = {}
        for key, item in data.items():
            if key not in fields:
                advice = near_match(key, fields) or _advice_on_quotes(item, where)
                self._reject(dotted(where, key), f"unknown key{advice}")
                continue
            value = self._value(item, fields[key].type, dotted(where, key))
            if value is not _INVALID:
                values[fields[key].name] = value

        is_complete = True
        for key, field in fields.items():
            if field.required and field.name not in values:
                is_complete = False
                if key not in data:  # Otherwise its wrong value has been reported.
                    self._reject(dotted(where, key), "is required")
        if not is_complete:
            return _INVALID
        try:
            return kind(**values)
        except ValueError as error:  # A table's own check, in __post_init__.
            return self._reject(where, str(error))

    def _reject(self, where: str, problem: str) -> object:
        """Note a mistake, and return `_INVALID`."""
        self.problems.append(f"{where}: {problem}")
        return _INVALID

    def _reject_type(self, data: object, expected: type, where: str) -> object:
        """Note a value of the wrong type, and return `_INVALID`."""
        actual = repr(data) if isinstance(data, str) else _TYPE_NAMES.get(type(data), str(data))
        return self._reject(where, f"expected {_TYPE_NAMES[expected]}, found {actual}")


def _advice_on_quotes(unknown_value: object, where: str) -> str:
    """Explain `[extensions.acme._C]`, which TOML reads as a table `_C` in an extension `acme`."""
    if ".extensions." in where and isinstance(unknown_value, dict):
        return ' (put a dotted module name in quotes: extensions."acme._C")'
    return ""
