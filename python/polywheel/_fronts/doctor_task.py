"""The `doctor` task."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from invoke.context import Context as InvokeContext
from invoke.tasks import task

from polywheel._fronts import arguments
from polywheel._fronts.boundary import boundary, optional_project

_REPEATED = ["backend", "python", "framework"]


@task(
    help={
        **{name: arguments.HELP[name] for name in (*_REPEATED, "verbose")},
        "json": "Print the report as JSON.",
    },
    iterable=_REPEATED,
    auto_shortflags=False,
)
def doctor(
    _: InvokeContext,
    backend: list[str] | None = None,
    python: list[str] | None = None,
    framework: list[str] | None = None,
    json: bool = False,
    verbose: bool = False,
) -> None:
    """Show what was found for each backend and feature, and how to get the rest."""
    with boundary(verbose) as ctx:
        from json import dumps

        from polywheel._fronts.doctor import examine

        ctx, project = optional_project(ctx)
        options = arguments.options(backend=backend, python=python, framework=framework)
        report = examine(ctx, project, options)
        print(dumps(report, indent=2) if json else "\n".join(_lines(report)))


def _lines(report: dict[str, Any]) -> Iterator[str]:
    sections = {"C++ compiler": report["compiler"]}
    for kind in ("backend", "feature"):
        sections |= {f"{kind} {name}": view for name, view in report[f"{kind}s"].items()}
    for title, view in sections.items():
        yield f"{title}: {view['status']}"
        for name, text in _rows(view):
            yield f"  {name:<13} " + text.replace("\n", "\n" + " " * 16)


def _rows(view: dict[str, Any]) -> Iterator[tuple[str, str]]:
    yield from ((key, view[key]) for key in ("path", "version", "framework") if view.get(key))
    for part in view.get("parts", ()):
        if part["found"]:
            version = f"{part['version']} in " if part["version"] else ""
            first = f"{version}{part['root']}, from {part['origin']}"
        else:
            first = "not found" + ", and optional" * part["optional"]
        lost = (f"- {text}" for text in part["passed_over"])
        yield part["name"], "\n".join([first, *(f"+ {file}" for file in part["files"]), *lost])
    named = {part["name"] for part in view.get("parts", ())}
    yield from ((key, text) for key, text in view.get("choices", {}).items() if key not in named)
    for name, place in view.get("toolchains", {}).items():
        if place:
            yield "toolchain", f"{name}: {place}"
    yield from (("to fetch", text) for text in view.get("to_fetch", ()))
    yield from (("note", text) for text in view.get("notes", ()))
    yield from ((key, view[key]) for key in ("reason", "problem", "fix") if view.get(key))


TASKS = [doctor]
