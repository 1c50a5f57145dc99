"""Writes reference.md from the config model and the tasks: `nox -s reference`."""

from __future__ import annotations

import typing
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from polywheel._config.model import Settings
from polywheel._config.schema import descriptions, tables_in
from polywheel._config.table import FlagsTable
from polywheel._fronts.arguments import HELP
from polywheel._fronts.runner import STEPS
from polywheel.tasks import ns

PAGE = Path(__file__).with_name("reference.md")
_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", Any: "anything"}


def page() -> str:
    lines = [
        "# Reference",
        "",
        "`nox -s reference` generates this page. Variables are on [their own](variables.md).",
        *_section("## nox sessions", "Session", "Does"),
        *(_row(f"`{step}-BACKEND`", text) for step, text in STEPS.items()),
        *_section("## Flags of the steps", "Flag", "Meaning"),
        *(_row(f"`--{flag}`", text) for flag, text in HELP.items()),
        "",
        "With nox they follow `--`, and the session's name gives the backend.",
        *_section("## Tasks", "Task", "Does", "Flags"),
        *_tasks(),
        "",
        "## Config",
        *_table("tool.polywheel", Settings),
        *_section("### Compile and link keys", "Key", "Type", "Default", "Meaning"),
        *_keys(FlagsTable, ()),
    ]
    return "\n".join(lines) + "\n"


def _row(*cells: str) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def _section(heading: str, *columns: str, text: str = "") -> list[str]:
    return [
        "",
        heading,
        "",
        *([text, ""] if text else []),
        _row(*columns),
        "|---" * len(columns) + "|",
    ]


def _tasks() -> Iterator[str]:
    for name in sorted(ns.task_names):
        task = ns[name]
        flags = [f"`--{item.names[0]}`" for item in task.get_arguments(ignore_unknown_help=True)]
        summary = " ".join(task.__doc__.split("\n\n")[0].split())
        yield _row(f"`{name}`", summary, " ".join(flags))


def _table(where: str, table: type[msgspec.Struct]) -> Iterator[str]:
    shared = FlagsTable.__struct_fields__ if issubclass(table, FlagsTable) else ()
    text = "It also takes the [compile and link keys](#compile-and-link-keys)." if shared else ""
    yield from _section(f"### `[{where}]`", "Key", "Type", "Default", "Meaning", text=text)
    yield from _keys(table, shared)
    for field in msgspec.structs.fields(table):
        if inner := next(tables_in(field.type), None):
            named = ".NAME" if typing.get_origin(field.type) is dict else ""
            yield from _table(f"{where}.{field.encode_name}{named}", inner)


def _keys(table: type[msgspec.Struct], left_out: tuple[str, ...]) -> Iterator[str]:
    texts = descriptions(table)
    for field in msgspec.structs.fields(table):
        if field.name not in left_out:
            plain = isinstance(field.default, str | bool | int | float)
            default = f"`{msgspec.json.encode(field.default).decode()}`" if plain else ""
            default = "required" if field.required else default
            yield _row(f"`{field.encode_name}`", _type(field.type), default, texts[field.name])


def _type(kind: Any) -> str:
    origin, args = typing.get_origin(kind), typing.get_args(kind)
    if origin is typing.Literal:
        return " or ".join(f"`{value}`" for value in args)
    if origin in (tuple, list):
        return f"list of {_type(args[0])}"
    if origin is dict:
        return f"table of {_type(args[1])}"
    if origin is typing.Annotated:
        return _type(args[0])
    if args:
        return " or ".join(_type(arg) for arg in args if arg is not type(None))
    return _TYPES.get(kind, "table")


if __name__ == "__main__":
    PAGE.write_text(page())
