"""Asks uv which files of a package index satisfy some requirements."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from msgspec import Struct
from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from polywheel._base.context import Context
from polywheel._config.load import read_toml
from polywheel._envs import pip_settings
from polywheel._envs.uv import run_uv
from polywheel._toolchains import addresses
from polywheel._toolchains.download.verified import RemoteFile


class Release(Struct, frozen=True):
    """One package, at the version that the resolver chose."""

    name: str
    files: list[RemoteFile]
    """The wheels that fit, the best first, or else the sdist."""


def releases(
    ctx: Context,
    requirements: Sequence[str],
    flags: Sequence[str],
    temporary_folder: Path,
    index: str | None = None,
) -> list[Release]:
    """Resolve requirements with `uv pip compile`. `flags` select the Python and the platform."""
    requirements_file = temporary_folder / "requirements.in"
    requirements_file.write_text("".join(f"{line}\n" for line in requirements))
    pylock = temporary_folder / "pylock.toml"
    pylock.unlink(missing_ok=True)  # uv would take its versions as preferences.
    run_uv(
        ctx,
        ["pip", "compile", "--quiet", *flags, f"--output-file={pylock}", requirements_file],
        what=f"resolving {', '.join(requirements)}",
        hint="check the requirements, and that the index has wheels of them for this platform",
        index=index,
    )
    settings_text = _settings_as_text(ctx, index)
    resolved = []
    for package in read_toml(pylock).get("packages", []):
        files = {}
        for record in _file_records(package):
            # A path in the pylock is relative to that file.
            address = addresses.absolute(ctx, record.get("url") or record["path"], temporary_folder)
            name = addresses.file_name(address)
            files[name] = RemoteFile(
                name=name,
                addresses=[_with_login(address, settings_text)],
                sha256=record.get("hashes", {}).get("sha256"),
            )
        resolved.append(
            Release(name=package["name"], files=sorted(files.values(), key=_preference))
        )
    return resolved


def _file_records(package: dict[str, Any]) -> list[dict[str, Any]]:
    """Return a pylock package's wheels, or else its sdist or archive."""
    if package.get("wheels"):
        return list(package["wheels"])
    return [package[key] for key in ("sdist", "archive") if key in package]


def _preference(file: RemoteFile) -> tuple[bool, bool]:
    """Return a sort key that puts version-specific wheels first, then abi3, then pure Python."""
    try:
        _, _, _, tags = parse_wheel_filename(file.name)
    except InvalidWheelFilename:  # An sdist, which is listed only where there is no wheel.
        return False, False
    is_pure = all(tag.platform == "any" for tag in tags)
    is_abi3 = all(tag.abi == "abi3" for tag in tags)
    return is_pure, is_abi3


def _settings_as_text(ctx: Context, index: str | None) -> str:
    """Join every setting that may hold an index's URL into one string, for `_with_login`."""
    variables, flags = pip_settings.for_uv(ctx)
    return " ".join([index or "", *flags, *variables.values(), *ctx.env.values()])


def _with_login(address: str, settings_text: str) -> str:
    """Restore the `user:password@` that uv strips from the URLs in its output.

    The login is copied from a URL in `settings_text` that has the same scheme and host.
    """
    url = urlsplit(address)
    if not url.netloc or "@" in url.netloc:
        return address
    # The lookahead keeps `example.org` from taking the login of `example.org.other`.
    login = re.search(rf"{url.scheme}://([^/\s]+@){re.escape(url.netloc)}(?![^/\s])", settings_text)
    if login is None:
        return address
    return url._replace(netloc=login[1] + url.netloc).geturl()
