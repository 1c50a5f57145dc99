"""Prints a plan."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

from polywheel._base.context import Context
from polywheel._base.errors import ConfigError
from polywheel._config.model import Project
from polywheel._plan.matrix import declared_targets
from polywheel._plan.model import Options
from polywheel._steps.preview import preview

_VALUES = ("python", "framework", "layout", "compiler", "jobs", "pch", "unity", "compiler_cache")


def show(ctx: Context, project: Project, options: Options, form: str) -> None:
    if form not in ("text", "json", "github"):
        raise ConfigError(f"--format {form} is not known", hint="use text, json or github")
    if form == "github":
        print(json.dumps({"include": declared_targets(ctx, project, options)}))
        return
    targets = preview(ctx, project, options)
    if form == "json":
        print(json.dumps({"project": project.name, "targets": targets}, indent=2))
    else:
        for target in targets:
            print(target["id"])
            for name, value in _rows(target):
                print(f"  {name:<15} " + value.replace("\n", "\n" + " " * 18))
    if all("error" in target for target in targets) and targets:
        raise SystemExit(1)


def _rows(target: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for name in _VALUES:
        if target.get(name) is not None:
            origin = target["origins"].get(name, "the default")
            yield name.replace("_", "-"), f"{target[name]} (from {origin})"
    yield from target.get("sdk", {}).items()
    for kind in ("toolchain", "feature"):
        yield from ((kind, f"{name}: {text}") for name, text in target.get(f"{kind}s", {}).items())
    for run in target.get("plugin", ()):
        archs = f" for {', '.join(run['archs'])}" if run["archs"] else ""
        yield "plugin", run["script"] + archs
    for name, extension in target.get("extensions", {}).items():
        count = len(extension["sources"])
        yield "extension", f"{name} ({extension['abi']}, {count} source{'s' * (count != 1)})"
    for key, name in (("wheels", "wheel"), ("notes", "note"), ("to_fetch", "to fetch")):
        yield from ((name, text) for text in target.get(key, ()))
    if "error" in target:
        yield "cannot build", target["error"]
