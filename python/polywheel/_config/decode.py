"""Turns parsed TOML into tables, forgiving what is unambiguous and listing every mistake."""

from __future__ import annotations

import re
import shlex
import types
import typing
from typing import Annotated, Any, Literal, TypeVar, Union

import msgspec

from polywheel._base.errors import ConfigError, near_match

T = TypeVar("T")

_BAD = object()
_SHOWN = 50
_WORDS = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "a string",
    list: "a list",
    dict: "a table",
}


def decode(data: object, kind: type[T], where: str) -> T:
    """Return `data` as `kind`, or raise one error that lists all that is wrong with it."""
    decoder = Decoder()
    value = decoder.decode(data, kind, where)
    if decoder.problems or value is None:
        raise mistakes(where, decoder.problems)
    return value


def mistakes(source: str, problems: list[str]) -> ConfigError:
    count = len(problems)
    more = [f"and {count - _SHOWN} more"] if count > _SHOWN else []
    return ConfigError(
        f"{source} has {count} mistake{'s' * (count != 1)}",
        details=problems[:_SHOWN] + more,
        hint="correct them and run again; `polywheel schema` describes every key",
    )


def dotted(where: str, key: str) -> str:
    plain = re.fullmatch(r"[A-Za-z0-9_-]+", key)
    return f"{where}.{key if plain else msgspec.json.encode(key).decode()}"


class Decoder:
    """Leaves out each value that is wrong, so that what remains can still be checked."""

    def __init__(self) -> None:
        self.problems: list[str] = []

    def decode(self, data: object, kind: type[T], where: str) -> T | None:
        value = self._value(data, kind, where)
        return None if value is _BAD else typing.cast(T, value)

    def _wrong(self, where: str, problem: str) -> object:
        self.problems.append(f"{where}: {problem}")
        return _BAD

    def _mistyped(self, data: object, expected: type, where: str) -> object:
        found = repr(data) if isinstance(data, str) else _WORDS.get(type(data), str(data))
        return self._wrong(where, f"expected {_WORDS[expected]}, found {found}")

    def _value(self, data: Any, kind: Any, where: str) -> Any:
        origin, args = typing.get_origin(kind), typing.get_args(kind)
        if kind is Any:
            return data
        if origin in (Union, types.UnionType):
            return self._choice(data, [arg for arg in args if arg is not type(None)], where)
        if origin is Literal:
            return self._literal(data, args, where)
        if origin in (tuple, list):
            return self._sequence(data, origin, args[0], where)
        is_table = isinstance(kind, type) and issubclass(kind, msgspec.Struct)
        if (is_table or origin is dict) and not isinstance(data, dict):
            return self._mistyped(data, dict, where)
        if is_table:
            return self._table(data, kind, where)
        if origin is dict:
            items = {k: self._value(v, args[1], dotted(where, k)) for k, v in data.items()}
            return {key: value for key, value in items.items() if value is not _BAD}
        return self._scalar(data, kind, where)

    def _scalar(self, data: Any, kind: Any, where: str) -> Any:
        if kind is str and type(data) is int:
            return str(data)
        if isinstance(data, str) and "\0" in data:
            return self._wrong(where, "holds a NUL character")
        try:
            # The reader keeps a TOML float as its text, so that 3.10 is not taken for 3.1.
            return msgspec.convert(data, kind, strict=kind is not float)
        except msgspec.ValidationError as error:
            if typing.get_origin(kind) is not Annotated and kind in _WORDS:
                return self._mistyped(data, kind, where)
            return self._wrong(where, str(error))

    def _literal(self, data: Any, allowed: tuple[Any, ...], where: str) -> Any:
        value = data.lower() if isinstance(data, str) else data
        if value in allowed:
            return value
        names = [str(item) for item in allowed]
        near = near_match(str(data), names)
        return self._wrong(where, f"{data!r} is not one of {', '.join(names)}{near}")

    def _choice(self, data: Any, kinds: list[Any], where: str) -> Any:
        attempts = []
        for kind in kinds:
            attempt = Decoder()
            value = attempt._value(data, kind, where)
            if not attempt.problems:
                return value
            attempts.append((value, attempt.problems))
        value, problems = next((item for item in attempts if item[0] is not _BAD), attempts[0])
        self.problems += problems
        return value

    def _sequence(self, data: Any, container: Any, kind: Any, where: str) -> Any:
        if isinstance(data, str) and re.search(r"(-flags|\.generate\[\d+\])$", where):
            try:
                data = shlex.split(data)
            except ValueError as error:
                return self._wrong(where, f"{str(error).lower()}; write one argument per item")
        elif type(data) in (str, int):
            data = [data]
        elif not isinstance(data, list | tuple):
            return self._mistyped(data, list, where)
        items = (self._value(item, kind, f"{where}[{index}]") for index, item in enumerate(data))
        return container(item for item in items if item is not _BAD)

    def _table(self, data: dict[str, Any], kind: type[msgspec.Struct], where: str) -> Any:
        fields = {field.encode_name: field for field in msgspec.structs.fields(kind)}
        values = {}
        for key, item in data.items():
            if key not in fields:
                advice = near_match(key, fields)
                if not advice and ".extensions." in where and isinstance(item, dict):
                    advice = ' (put a dotted module name in quotes: extensions."acme._C")'
                self._wrong(dotted(where, key), f"unknown key{advice}")
            elif (value := self._value(item, fields[key].type, dotted(where, key))) is not _BAD:
                values[fields[key].name] = value
        absent = [key for key, f in fields.items() if f.required and f.name not in values]
        self.problems += [f"{dotted(where, key)}: is required" for key in absent if key not in data]
        try:
            return _BAD if absent else kind(**values)
        except ValueError as error:  # A table's own check, in __post_init__.
            return self._wrong(where, str(error))
