"""Translates pip's settings for uv, which reads neither pip's variables nor its files."""

from __future__ import annotations

import os
import sys
from pathlib import Path

from polywheel._base.context import Context
from polywheel._base.errors import ConfigError

# Each of pip's options, the variables that uv has for it, and its keys in uv.toml.
# The first variable is the one to set.
_OPTIONS = {
    "index-url": (("UV_INDEX_URL", "UV_DEFAULT_INDEX"), ("index-url",)),
    "extra-index-url": (("UV_EXTRA_INDEX_URL", "UV_INDEX"), ("extra-index-url", "index")),
    "find-links": (("UV_FIND_LINKS",), ("find-links",)),
    "constraint": (("UV_CONSTRAINT",), ("constraint-dependencies",)),
    "no-index": (("UV_INDEX_URL", "UV_DEFAULT_INDEX", "UV_INDEX"), ("index-url", "index")),
    "cert": (("SSL_CERT_FILE",), ()),
    "client-cert": (("SSL_CLIENT_CERT",), ()),
    "trusted-host": (("UV_INSECURE_HOST",), ("allow-insecure-host",)),
    "proxy": (("ALL_PROXY", "HTTPS_PROXY", "https_proxy", "all_proxy"), ()),
    "timeout": (("UV_HTTP_TIMEOUT",), ()),
}
_SYNONYMS = {"default-timeout": "timeout", "pypi-url": "index-url"}
_SOURCES = ("index-url", "extra-index-url", "find-links", "constraint", "no-index")
_ON = ("1", "true", "t", "on", "yes", "y")
_RESOLVER = (
    *("UV_EXCLUDE_NEWER", "UV_TORCH_BACKEND", "UV_INDEX_STRATEGY"),
    *("UV_PRERELEASE", "UV_RESOLUTION"),
)
REQUIREMENT_FILES = ("UV_CONSTRAINT", "UV_OVERRIDE", "UV_EXCLUDE", "UV_BUILD_CONSTRAINT")


def for_uv(ctx: Context) -> tuple[dict[str, str], list[str]]:
    """Return variables and install flags that give uv the settings it has none of its own for."""
    own = _uv_file_keys(ctx)
    variables, flags = {}, []
    for option, text in _pip_options(ctx).items():
        names, keys = _OPTIONS[option]
        if not text or any(map(ctx.value, names)) or own.intersection(keys):
            continue
        if option == "no-index":
            flags += ["--no-index"] if text.lower() in _ON else []
        elif option == "find-links":
            # pip only warns about a folder that is not there, where uv would stop.
            links = [link if "://" in link else str(ctx.expand(link)) for link in text.split()]
            for link in links:
                if "://" in link or os.path.exists(link):
                    flags += ["--find-links", link]
                else:
                    ctx.report.warn(f"pip's find-links names {link}, which does not exist")
        elif option == "timeout":
            variables[names[0]] = text.partition(".")[0]
        elif option.endswith("cert"):
            variables[names[0]] = str(ctx.expand(text))
        else:
            variables[names[0]] = " ".join(text.split())
    if "UV_EXTRA_INDEX_URL" in variables and "index-strategy" not in own:
        # pip takes the best version among all its indexes, and the user's set-up counts on that.
        variables["UV_INDEX_STRATEGY"] = ctx.value("UV_INDEX_STRATEGY") or "unsafe-best-match"
    return variables, flags


def sources(ctx: Context) -> list[object]:
    """Return all that decides which packages a requirement leads to."""
    options = _pip_options(ctx)
    names = {name for option in _SOURCES for name in _OPTIONS[option][0]}
    names |= {*REQUIREMENT_FILES, *_RESOLVER}
    pips = {"UV_CONSTRAINT": options.get("constraint", "")}
    listed = " ".join(ctx.value(name) or pips.get(name, "") for name in REQUIREMENT_FILES)
    read = [*map(ctx.expand, listed.split()), *_uv_files(ctx)]
    return [
        *(options.get(option, "").split() for option in _SOURCES),
        *(ctx.value(name) for name in sorted(names)),
        *(path.read_text(errors="replace") for path in read if path.is_file()),
    ]


def _pip_options(ctx: Context) -> dict[str, str]:
    """Return pip's options in its own order: `[global]`, then `[install]`, then variables."""
    sections: dict[str, dict[str, str]] = {"global": {}, "install": {}}
    for path in filter(os.path.isfile, _pip_files(ctx)):
        import configparser

        parser = configparser.RawConfigParser(strict=False)
        try:
            parser.read(path, encoding="utf-8-sig")
        except (configparser.Error, UnicodeDecodeError) as error:
            raise ConfigError(
                f"pip's settings in {path} cannot be read ({type(error).__name__})",
                hint="mend the file; `pip config list` shows what is wrong with it",
            ) from error
        for name in filter(parser.has_section, sections):
            sections[name].update(parser.items(name))
    variables = {name[4:]: text for name, text in ctx.env.items() if name.startswith("PIP_")}
    options = {}
    for given in (*sections.values(), variables):
        for name, text in given.items():
            option = name.lower().replace("_", "-").removeprefix("--")
            option = _SYNONYMS.get(option, option)
            if option in _OPTIONS and text.strip():
                options[option] = text.strip()
    return options


def _pip_files(ctx: Context) -> list[Path]:
    chosen = ctx.path("PIP_CONFIG_FILE")
    if chosen == Path(os.devnull):
        return []
    system, user = _config_folders(ctx)
    personal = [ctx.expand("~/.pip/pip.conf"), user / "pip" / "pip.conf"]
    return [
        *(folder / "pip" / "pip.conf" for folder in system),
        Path("/etc/pip.conf"),
        *([] if chosen and chosen.exists() else personal),
        Path(sys.prefix, "pip.conf"),
        *([chosen] if chosen else []),
    ]


def _uv_files(ctx: Context) -> list[Path]:
    chosen = ctx.path("UV_CONFIG_FILE")
    if chosen or (ctx.value("UV_NO_CONFIG") or "").lower() in _ON:
        return [chosen] if chosen else []
    system, user = _config_folders(ctx)
    own, *shared = (folder / "uv" / "uv.toml" for folder in (user, *system, Path("/etc")))
    return [own, *list(filter(os.path.isfile, shared))[:1]]


def _uv_file_keys(ctx: Context) -> set[str]:
    """`index` stands for an added one. uv itself reports a value of the wrong type."""
    keys: set[str] = set()
    for path in filter(os.path.isfile, _uv_files(ctx)):
        from polywheel._config.load import read_toml

        table = read_toml(path)
        for section in _tables([table, table.get("pip")]):
            keys |= section.keys() - {"index"}
            for index in _tables(section.get("index")):
                if index.get("default"):
                    keys.add("index-url")
                elif not index.get("explicit"):
                    keys.add("index")
    return keys


def _tables(items: object) -> list[dict[str, object]]:
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []


def _config_folders(ctx: Context) -> tuple[list[Path], Path]:
    system = ctx.paths("XDG_CONFIG_DIRS") or [Path("/etc/xdg")]
    return system, ctx.path("XDG_CONFIG_HOME") or ctx.expand("~/.config")
