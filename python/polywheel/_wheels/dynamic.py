"""The wheels' `[project]` table, with its dynamic fields filled in as setuptools would."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec

from polywheel._base.context import Context
from polywheel._base.errors import ConfigError
from polywheel._config.model import Project

# With another name, the wheels are another distribution, and these do not carry over to it.
_OWN_FIELDS = (
    "dependencies",
    "optional-dependencies",
    "scripts",
    "gui-scripts",
    "entry-points",
    "import-names",
    "import-namespaces",
)
_ENTRY_GROUPS = {"scripts": "console_scripts", "gui-scripts": "gui_scripts"}
# The other fields are checked when the metadata is written.
_READ_HERE: dict[str, Any] = {
    "license-files": str | list[str],
    "optional-dependencies": dict[str, list[str]],
}
_SETUPTOOLS: dict[str, Any] = {
    "dynamic": dict[str, dict[str, Any]],
    "license-files": str | list[str],
    "package-dir": dict[str, str],
}


def project_table(ctx: Context, project: Project) -> dict[str, Any]:
    """Return a `[project]` table with nothing dynamic left in it."""
    table = dict(project.pyproject["project"])
    dynamic = [
        field for field in table.pop("dynamic", []) if field not in project.settings.metadata
    ]
    if project.name != table["name"]:
        table = {key: value for key, value in table.items() if key not in _OWN_FIELDS}
        dynamic = [field for field in dynamic if field not in _OWN_FIELDS]
    table |= {**project.settings.metadata, "name": project.name}
    for key, kind in _READ_HERE.items():
        _check(table.get(key), kind | None, f"project.{key}")

    sources = setuptools_table(project).get("dynamic", {})
    for field in dynamic:
        source = sources.get("entry-points" if field in _ENTRY_GROUPS else field)
        if source is not None:
            table[field] = _resolve(ctx, project, field, source)
        elif field == "version":
            from polywheel._wheels.versions import scm_version

            table[field] = scm_version(ctx, project)
        elif field not in table:
            raise ConfigError(
                f"project.{field} is dynamic, but nothing says where it comes from",
                hint=f"add `{field}` to [tool.setuptools.dynamic], or write it in [project]",
            )
    if "version" not in table:
        raise ConfigError("project.version is missing", hint='add `version = "1.0"` to [project]')
    return table


def setuptools_table(project: Project) -> dict[str, Any]:
    table = project.pyproject.get("tool", {}).get("setuptools", {})
    _check(table, dict, "tool.setuptools")
    for key, kind in _SETUPTOOLS.items():
        _check(table.get(key), kind | None, f"tool.setuptools.{key}")
    return dict(table)


def _check(value: Any, kind: Any, key: str) -> None:
    try:
        msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        raise ConfigError(
            f"{key} has the wrong type", details=[str(error)], hint="correct it in pyproject.toml"
        ) from None


def read_text(root: Path, names: str | Iterable[str], key: str) -> str:
    """Join the files that a key names. A BOM and CRLF line ends are dropped."""
    texts = []
    for name in [names] if isinstance(names, str) else names:
        try:
            texts.append((root / name).read_text(encoding="utf-8-sig"))
        except (OSError, UnicodeDecodeError) as error:
            cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8"
            raise ConfigError(
                f"{key} names {name}, which cannot be read: {cause}",
                hint="give the path of a text file, relative to pyproject.toml",
            ) from None
    return "\n".join(texts)


def _resolve(ctx: Context, project: Project, field: str, source: Any) -> Any:
    key = f"tool.setuptools.dynamic.{field}"

    def text(directive: Any) -> str:
        if not isinstance(directive, dict) or "file" not in directive:
            raise ConfigError(f"{key} names no file", hint='write it as `{ file = "NAME" }`')
        _check(directive["file"], str | list[str], f"{key}.file")
        return read_text(project.root, directive["file"], key)

    if field == "version" and "attr" in source:
        from polywheel._wheels.versions import attribute_version

        _check(source["attr"], str, f"{key}.attr")
        return attribute_version(ctx, project, source["attr"], setuptools_table(project))
    if field in ("version", "description"):
        return text(source).strip()
    if field == "readme":
        return {"text": text(source), "content-type": source.get("content-type", "text/x-rst")}
    if field in ("dependencies", "classifiers"):
        return _lines(text(source))
    if field == "optional-dependencies":
        return {extra: _lines(text(directive)) for extra, directive in source.items()}
    if field == "entry-points" or field in _ENTRY_GROUPS:
        groups = entry_points(text(source), key)
        if field in _ENTRY_GROUPS:
            return groups.get(_ENTRY_GROUPS[field], {})
        return {name: group for name, group in groups.items() if name not in _ENTRY_GROUPS.values()}
    raise ConfigError(f"{key} is not a field that can be dynamic", hint="write it in [project]")


def _lines(text: str) -> list[str]:
    lines = (line.partition(" #")[0].strip() for line in text.replace("\\\n", "").splitlines())
    return [line for line in lines if line and not line.startswith("#")]


def entry_points(text: str, key: str) -> dict[str, dict[str, str]]:
    import configparser

    parser = configparser.ConfigParser(delimiters=("=",), interpolation=None)
    parser.optionxform = str  # type: ignore[assignment,method-assign]
    try:
        parser.read_string(text, key)
    except configparser.Error as error:
        raise ConfigError(
            f"{key} names a file that is not in the entry_points.txt format",
            details=str(error).splitlines(),
            hint="write `[group]`, then a `name = module:function` line for each entry",
        ) from None
    return {group: dict(parser[group]) for group in parser.sections()}
