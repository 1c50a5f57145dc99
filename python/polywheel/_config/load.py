"""Finds and reads a project's pyproject.toml."""

from __future__ import annotations

import codecs
import sys
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from polywheel._base.context import Context
from polywheel._base.errors import ConfigError
from polywheel._config import checks
from polywheel._config.backend_tables import BackendTable
from polywheel._config.decode import Decoder, dotted, mistakes
from polywheel._config.model import Project, Settings, default_work_folder

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

MAX_TOML_BYTES = 8 << 20


def read_toml(path: Path) -> dict[str, Any]:
    """Parse a file in any encoding that a byte-order mark names. Floats stay as their text."""
    with path.open("rb") as file:
        data = file.read(MAX_TOML_BYTES + 1)
    if len(data) > MAX_TOML_BYTES:
        raise ConfigError(
            f"{path} is larger than the limit of {MAX_TOML_BYTES >> 20} MiB",
            hint="use patterns in place of long lists of files",
        )
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if wide else "utf-8-sig")
        return tomllib.loads(text.replace("\r\n", "\n").replace("\r", "\n"), parse_float=str)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{path} is not UTF-8 at line {line}", hint="save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{path} is not valid TOML: {error}", hint="correct it") from None


def find_root(start: Path) -> Path | None:
    """Return the nearest folder, at or above `start`, whose pyproject.toml has our table."""
    found = _find(start)
    return found[0] if found else None


def load_project(ctx: Context, start: Path) -> Project:
    found = _find(start)
    if found is None:
        raise ConfigError(
            f"no pyproject.toml with a [tool.polywheel] table is in {start} or above it",
            hint="add the table, or start a project with `polywheel init DIR`",
        )
    root, pyproject = found
    decoder = Decoder()
    settings = decoder.decode(pyproject["tool"]["polywheel"], Settings, "tool.polywheel")
    if settings is not None:
        settings = _with_plain_backend_names(settings, decoder.problems)
        decoder.problems += checks.problems(settings, pyproject)
    if settings is None or decoder.problems:
        raise mistakes(str(root / "pyproject.toml"), decoder.problems)
    ctx.report.detail(f"project: {root}")
    return Project(
        root=root,
        name=settings.name or str(pyproject["project"]["name"]),
        work=default_work_folder(root),
        lock_folder=root,
        settings=settings,
        pyproject=pyproject,
    )


def with_aliases(ctx: Context, project: Project) -> Context:
    """Give each variable the value of the project's own name for it."""
    for alias, name in project.settings.env_aliases.items():
        value = ctx.value(alias)
        if value is None:
            continue
        if (ctx.value(name) or value).lower() != value.lower():
            raise ConfigError(
                f"{alias} stands for {name}, but the two are set to different values",
                hint="unset one of them",
            )
        ctx = ctx.with_env({name: value})
    return ctx


def _find(start: Path) -> tuple[Path, dict[str, Any]] | None:
    start = start.resolve()
    for folder in (start, *start.parents):
        if (folder / "pyproject.toml").is_file():
            pyproject = read_toml(folder / "pyproject.toml")
            tools = pyproject.get("tool")
            if isinstance(tools, dict) and "polywheel" in tools:
                return folder, pyproject
    return None


def _with_plain_backend_names(settings: Settings, problems: list[str]) -> Settings:
    def lowered(table: Any) -> Any:
        return replace(table, backends=tuple(name.lower() for name in table.backends))

    def by_backend(tables: dict[str, Any], where: str) -> dict[str, Any]:
        plain = {name.lower(): table for name, table in tables.items()}
        if len(plain) < len(tables):
            problems.append(f"{where}: two names differ only in case")
        return plain

    backends = by_backend(settings.backends, "tool.polywheel.backends")
    extensions = {}
    for name, table in settings.extensions.items():
        where = f"{dotted('tool.polywheel.extensions', name)}.per-backend"
        extensions[name] = replace(lowered(table), per_backend=by_backend(table.per_backend, where))
    return replace(
        settings,
        backends=backends or {"cpu": BackendTable()},
        extensions=extensions,
        plugin=settings.plugin and lowered(settings.plugin),
        toolchains={name: lowered(table) for name, table in settings.toolchains.items()},
    )
