"""The address of a source, which is a URL or a path, and what may be shown or stored of it."""

from __future__ import annotations

import hashlib
import re
from pathlib import Path
from urllib.parse import quote, unquote

from polywheel._base.context import Context
from polywheel._base.events import CONDA_TOKEN, redact

_FILE_SCHEME = "file://"
_ARCHIVE = re.compile(r"\.(tar(\.(gz|xz|bz2|zst|zstd))?|tgz|txz|tbz2?|tzst|zip)$", re.IGNORECASE)
# git's short form of an ssh address: `user@host:path`.
_SCP_STYLE = re.compile(r"[^/:]+@[^/:]+:")
# `user:password@`, even if the password holds a slash. The colon of a scheme or a port is skipped.
_LOOSE_LOGIN = re.compile(r"[^/:]*:(?!//|\d+/).*@")
_LOGIN = re.compile(r"(?<=://)[^/]+@")


def is_remote(address: str) -> bool:
    """Say whether reading an address needs the network."""
    if address.lower().startswith(_FILE_SCHEME):
        return False
    return "://" in address or bool(_SCP_STYLE.match(address))


def absolute(ctx: Context, address: str, base_folder: Path | None = None) -> str:
    """Return a remote address as it is, and any other as an absolute path."""
    if is_remote(address):
        return address
    if address.lower().startswith(_FILE_SCHEME):
        return unquote(address[len(_FILE_SCHEME) :].removeprefix("localhost"))
    return str(ctx.expand(address, base_folder))


def reachable(ctx: Context, candidates: list[str]) -> list[str]:
    """Leave out the remote addresses if the network may not be used."""
    if ctx.offline:
        return [address for address in candidates if not is_remote(address)]
    return candidates


def file_name(address: str) -> str:
    """Return the last part of an address, in a form that is safe as the name of a file."""
    if "://" in address:
        address = unquote(re.split("[?#]", address)[0])
    name = address.rstrip("/").rpartition("/")[2]
    if not name.strip("."):
        return "download"
    return name


def join(folder: str, name: str) -> str:
    """Return the address of a file in a folder whose address is absolute. A query is kept."""
    if not is_remote(folder):
        return f"{folder}/{name}"
    path, mark, query = folder.partition("?")
    return f"{path.rstrip('/')}/{quote(name, safe='/+')}{mark}{query}"


def names_archive(name: str) -> bool:
    """Say whether a file's name ends as an archive's does."""
    return bool(_ARCHIVE.search(name))


def for_message(address: str) -> str:
    """Hide an address's credentials, even if its password is not percent-encoded."""
    return redact(_LOOSE_LOGIN.sub("***@", address))


def for_lock(address: str) -> str:
    """Return an address that can be committed: it has no login, query or token.

    A query or a token may select the file, so a digest of it takes its place.
    """
    if "://" not in address:
        return address
    path, _, query = _LOGIN.sub("", address).partition("?")
    path = CONDA_TOKEN.sub(lambda match: match[1] + _short_digest(match[2]), path)
    if query:
        return f"{path}?{_short_digest(query)}"
    return path


def _short_digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()[:16]
