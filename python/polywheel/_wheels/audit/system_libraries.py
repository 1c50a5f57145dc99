"""What auditwheel's policies say of the libraries that every Linux system has."""

from __future__ import annotations

import functools
import importlib.util
import re
from pathlib import Path

import msgspec

from polywheel._base.errors import SdkError

_LOADER = re.compile(r"ld-linux.*|ld64\.so\.[12]|ld-musl-.*|libc\.musl-.*")


class Rules(msgspec.Struct):
    name: str
    lib_whitelist: list[str]
    blacklist: dict[str, list[str]]
    symbol_versions: dict[str, dict[str, list[str]]]


def rules_file() -> Path:
    # Read as data: importing auditwheel costs more than all the rest of a cached audit.
    spec = importlib.util.find_spec("auditwheel")
    if spec is None or spec.origin is None:
        raise SdkError("auditwheel was not found", hint="run `pip install auditwheel`")
    return Path(spec.origin).parent / "policy" / "manylinux-policy.json"


@functools.cache
def all_rules() -> list[Rules]:
    return msgspec.json.decode(rules_file().read_bytes(), type=list[Rules])


def is_system(soname: str) -> bool:
    """Say whether some manylinux tag lets a wheel need this library without shipping it."""
    return bool(_LOADER.fullmatch(soname)) or any(
        soname in rules.lib_whitelist for rules in all_rules()
    )
