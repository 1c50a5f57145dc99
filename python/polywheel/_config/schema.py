"""The JSON Schema of `[tool.polywheel]`, made from the tables and their docstrings."""

from __future__ import annotations

import ast
import inspect
import itertools
import typing
from collections.abc import Iterator
from typing import Any

import msgspec

from polywheel._config.model import Settings


def json_schema() -> dict[str, Any]:
    schema = msgspec.json.schema(Settings)
    for table in set(tables_in(Settings)):
        properties = schema["$defs"][table.__name__]["properties"]
        texts = descriptions(table)
        for field in msgspec.structs.fields(table):
            entry = properties[field.encode_name]
            default = {"default": entry.pop("default")} if "default" in entry else {}
            described = {"description": texts[field.name], **default}
            properties[field.encode_name] = _as_people_write(entry) | described
    plain: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(schema))
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **plain}


def descriptions(table: type) -> dict[str, str]:
    """Return the docstring under each field, inherited ones included."""
    texts = {}
    for base in reversed(table.__mro__):
        if base.__module__.startswith("polywheel."):
            (definition,) = ast.parse(inspect.getsource(base)).body
            assert isinstance(definition, ast.ClassDef)
            for first, second in itertools.pairwise(definition.body):
                if isinstance(first, ast.AnnAssign) and isinstance(second, ast.Expr):
                    text = " ".join(ast.literal_eval(second.value).split())
                    texts[ast.unparse(first.target)] = text
    return texts


def tables_in(kind: Any) -> Iterator[type[msgspec.Struct]]:
    if not typing.get_args(kind) and isinstance(kind, type) and issubclass(kind, msgspec.Struct):
        yield kind
        for field in msgspec.structs.fields(kind):
            yield from tables_in(field.type)
    for inner in typing.get_args(kind):
        yield from tables_in(inner)


def _as_people_write(entry: dict[str, Any]) -> dict[str, Any]:
    """Accept what the reader does: a number for a string, and one item for a list."""
    if "anyOf" in entry:
        return entry | {"anyOf": [_as_people_write(choice) for choice in entry["anyOf"]]}
    if isinstance(entry.get("additionalProperties"), dict):
        return entry | {"additionalProperties": _as_people_write(entry["additionalProperties"])}
    if entry.get("type") == "string":
        return entry | {"type": ["string", "number"]}
    if entry.get("type") == "array" and "items" in entry and "$ref" not in entry["items"]:
        item = _as_people_write(entry["items"])
        return {"anyOf": [entry | {"items": item}, item]}
    return entry
