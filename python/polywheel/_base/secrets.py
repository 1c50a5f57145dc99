"""Keeps credentials out of logs and messages."""

from __future__ import annotations

import re

_USERINFO = re.compile(r"(?<=://)[^/\s]+@")
TOKEN = re.compile(r"(://[^/\s]+/t/)([^/\s]+)(?=/)")
"""Private conda channels carry their token in the path."""
_QUERY = re.compile(r"(https?://[^\s?]+\?)[^\s'\"]+")


def redact(text: str) -> str:
    """Hide the user, password, token and query of every URL in the text."""
    if "://" not in text:
        return text
    return _QUERY.sub(r"\1***", _USERINFO.sub("***@", TOKEN.sub(r"\1***", text)))
