"""URLs and paths of sources, and what may be shown or stored of them."""

from __future__ import annotations

import hashlib
import re
from pathlib import Path
from urllib.parse import quote, unquote

from polywheel._base.context import Context
from polywheel._base.secrets import TOKEN, redact

_ARCHIVE = re.compile(r"\.(tar(\.(gz|xz|bz2|zst|zstd))?|tgz|txz|tbz2?|tzst|zip)$", re.IGNORECASE)
_SCP_STYLE = re.compile(r"[^/:]+@[^/:]+:")


def is_remote(address: str) -> bool:
    if address.lower().startswith("file://"):
        return False
    return "://" in address or bool(_SCP_STYLE.match(address))


def located(ctx: Context, address: str, base: Path | None = None) -> str:
    """Return a remote address as it is, and any other as an absolute path."""
    if is_remote(address):
        return address
    if address.lower().startswith("file://"):
        return unquote(address[len("file://") :].removeprefix("localhost"))
    return str(ctx.expand(address, base))


def file_name(address: str) -> str:
    if "://" in address:
        address = unquote(re.split("[?#]", address)[0])
    name = address.rstrip("/").rpartition("/")[2]
    return name if name.strip(".") else "download"


def inside(folder: str, name: str) -> str:
    """Return the address of a file in a located folder."""
    if not is_remote(folder):
        return f"{folder}/{name}"
    path, mark, query = folder.partition("?")
    return f"{path.rstrip('/')}/{quote(name, safe='/+')}{mark}{query}"


def names_archive(name: str) -> bool:
    return bool(_ARCHIVE.search(name))


def shown(address: str) -> str:
    """Return an address fit for a message, even if its password is not percent-encoded."""
    return redact(re.sub(r"[^/:]*:(?!//|\d+/).*@", "***@", address))


def public(address: str) -> str:
    """Return an address fit for a lock. Of a query or a token, only a digest is kept."""
    if "://" not in address:
        return address
    path, _, query = re.sub(r"(?<=://)[^/]+@", "", address).partition("?")
    path = TOKEN.sub(lambda found: found[1] + _digest(found[2]), path)
    return f"{path}?{_digest(query)}" if query else path


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()[:16]
