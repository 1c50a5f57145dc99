"""Loads what each release offered, and describes today's interface in the same terms."""

import inspect
import json
import sys
from pathlib import Path

import pytest

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

RELEASES = {
    path.stem: tomllib.loads(path.read_text(encoding="utf-8"))
    for path in sorted(Path(__file__).parent.glob("*.toml"))
}
each_release = pytest.mark.parametrize("release", RELEASES.values(), ids=RELEASES)


def missing(released, present):
    """Return the released names that are gone. Added names do not matter."""
    return [name for name in released if name not in present]


def missing_by_key(released, present):
    """Return what is gone from a table of lists: a whole key, or one item under a key."""
    gone = []
    for key, items in released.items():
        if key in present:
            gone += [f"{key}: {item}" for item in missing(items, present[key])]
        else:
            gone.append(key)
    return gone


def parse_signature(text):
    """Turn text such as `(name, *, strict=False)` into a signature."""
    return inspect.signature(eval(f"lambda {text[1:-1]}: None"))


def broken_calls(released, current):
    """Say how a call that fitted the released signature could fail or change its meaning."""
    problems = []
    order = list(current.parameters)
    kinds = {parameter.kind for parameter in current.parameters.values()}
    for position, old in enumerate(released.parameters.values()):
        new = current.parameters.get(old.name)
        if _is_variadic(old):
            if old.kind not in kinds:
                problems.append(f"{old} is gone")
        elif new is None:
            problems.append(f"{old.name} is gone")
        elif new.kind not in (old.kind, new.POSITIONAL_OR_KEYWORD):
            problems.append(f"{old.name} is {new.kind.description}")
        elif old.kind != old.KEYWORD_ONLY and order.index(old.name) != position:
            problems.append(f"{old.name} has moved")
        elif old.default is not old.empty and new.default != old.default:
            problems.append(f"{old.name} has another default")
    for new in current.parameters.values():
        required = new.default is new.empty and not _is_variadic(new)
        if required and new.name not in released.parameters:
            problems.append(f"{new.name} is new and required")
    return problems


def _is_variadic(parameter):
    return parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)


def task_flags(collection):
    """Return the flags that invoke's parser takes for each task, by how they are used."""
    tasks = {}
    for context in collection.to_contexts():
        flags = {"switches": [], "values": [], "repeated": []}
        for flag, argument in context.flags.items():
            spellings = [flag, *context.flags.aliases_of(flag)]
            flags["values" if argument.takes_value else "switches"] += spellings
            if argument.kind is list:
                flags["repeated"] += spellings
        flags["switches"] += context.inverse_flags
        for name in (context.name, *context.aliases):
            tasks[name] = flags
    return tasks


def config_keys(schema):
    """Flatten a JSON Schema. Return what each dotted key accepts, and the required keys.

    `*` stands for a name of the user's choice, and `[]` for an item of a list.
    """
    accepted, required = {}, []

    def visit(node, key):
        if "$ref" in node:
            node = schema["$defs"][node["$ref"].rpartition("/")[2]]
        for alternative in node.get("anyOf", ()):
            visit(alternative, key)
        types = node.get("type", [])
        forms = [types] if isinstance(types, str) else list(types)
        forms += [json.dumps(value) for value in node.get("enum", ())]
        # TOML has no null, so no config can depend on it.
        accepted.setdefault(key, set()).update(set(forms) - {"null"})
        required.extend(f"{key}.{name}" for name in node.get("required", ()))
        for name, child in node.get("properties", {}).items():
            visit(child, f"{key}.{name}")
        if isinstance(node.get("additionalProperties"), dict):
            visit(node["additionalProperties"], f"{key}.*")
        if "items" in node:
            visit(node["items"], f"{key}[]")

    visit(schema, "")
    del accepted[""]
    accepted = {key.removeprefix("."): forms for key, forms in accepted.items()}
    return accepted, [key.removeprefix(".") for key in required]
