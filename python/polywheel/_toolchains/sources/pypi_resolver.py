"""Asks uv which files of a package index satisfy some requirements."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from msgspec import Struct

from polywheel._base.context import Context
from polywheel._config.load import read_toml
from polywheel._envs import pip_settings
from polywheel._envs.uv import run_uv
from polywheel._toolchains import addresses


class Release(Struct, frozen=True):
    name: str
    files: dict[str, tuple[str, str | None]]
    """By file name: where each is, and its SHA-256 if the index gives one. The best is first."""


def releases(
    ctx: Context,
    requirements: Sequence[str],
    flags: Sequence[str],
    scratch: Path,
    index: str | None = None,
) -> list[Release]:
    """Resolve requirements. `flags` say for which Python and platform."""
    asked, answer = scratch / "requirements.in", scratch / "pylock.toml"
    asked.write_text("".join(f"{line}\n" for line in requirements))
    answer.unlink(missing_ok=True)  # uv would take its versions as preferences.
    run_uv(
        ctx,
        ["pip", "compile", "--quiet", *flags, f"--output-file={answer}", asked],
        what=f"resolving {', '.join(requirements)}",
        hint="check the requirements, and that the index has wheels of them for this platform",
        index=index,
    )
    settings, more = pip_settings.for_uv(ctx)
    known = " ".join([index or "", *more, *settings.values(), *ctx.env.values()])
    packages = read_toml(answer).get("packages", [])
    return [_release(ctx, package, scratch, known) for package in packages]


def _release(ctx: Context, package: dict[str, Any], scratch: Path, settings: str) -> Release:
    found = {}
    for file in package.get("wheels") or [package[k] for k in ("sdist", "archive") if k in package]:
        place = addresses.located(ctx, file.get("url") or file["path"], scratch)
        digest = file.get("hashes", {}).get("sha256")
        found[addresses.file_name(place)] = (_with_login(place, settings), digest)
    # uv lists only wheels that fit, and a compiled one is preferred to a pure one.
    best_first = sorted(found, key=lambda name: (name.endswith("-any.whl"), "-abi3-" in name))
    return Release(package["name"], {name: found[name] for name in best_first})


def _with_login(place: str, settings: str) -> str:
    """uv drops an index's login from the URLs that it prints. Put it back for that host alone."""
    url = urlsplit(place)
    if not url.netloc or "@" in url.netloc:
        return place
    login = re.search(rf"{url.scheme}://([^/\s]+@){re.escape(url.netloc)}(?![^/\s])", settings)
    return url._replace(netloc=login[1] + url.netloc).geturl() if login else place
