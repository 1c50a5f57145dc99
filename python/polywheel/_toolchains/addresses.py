"""Handles *addresses*, which are URLs or paths, and removes the credentials from them."""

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
    """Return the addresses that can be tried: all of them, or only the local ones when offline."""
    if ctx.offline:
        return [address for address in candidates if not is_remote(address)]
    return candidates


def file_name(address: str) -> str:
    """Return the last part of an address, in a form that is safe as the name of a file."""
    if "://" in address:
        without_query_or_fragment = re.split("[?#]", address)[0]
        address = unquote(without_query_or_fragment)
    name = address.rstrip("/").rpartition("/")[2]
    if not name.strip("."):  # Empty, `.` or `..`.
        return "download"
    return name


def join(folder: str, name: str) -> str:
    """Append a file's name to a folder's absolute address. A URL keeps its query at the end."""
    if not is_remote(folder):
        return f"{folder}/{name}"
    path, question_mark, query = folder.partition("?")
    return f"{path.rstrip('/')}/{quote(name, safe='/+')}{question_mark}{query}"


def names_archive(name: str) -> bool:
    """Say whether a file name has an archive's extension, such as `.tar.gz` or `.zip`."""
    return bool(_ARCHIVE.search(name))


def for_message(address: str) -> str:
    """Hide an address's credentials, even if its password is not percent-encoded."""
    return redact(_LOOSE_LOGIN.sub("***@", address))


def for_lock(address: str) -> str:
    """Return an address without its login, query or conda token, so it is safe to commit.

    A query or a token may decide which file is served, so each is replaced by its digest rather
    than dropped.
    """
    if "://" not in address:
        return address
    path, _, query = _LOGIN.sub("", address).partition("?")
    # Group 1 is the text before the token, and group 2 is the token.
    path = CONDA_TOKEN.sub(lambda match: match[1] + _short_digest(match[2]), path)
    if query:
        return f"{path}?{_short_digest(query)}"
    return path


def _short_digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()[:16]
