"""`polywheel.json` in a wheel's dist-info: what the audit must know that the tags do not say."""

from __future__ import annotations

import msgspec

from polywheel._base.errors import AuditError

FILE = "polywheel.json"
_FORMAT = 1


class Claims(msgspec.Struct, frozen=True, rename="kebab"):
    format: int = _FORMAT
    outside: tuple[str, ...] = ()
    not_imported: tuple[str, ...] = ()
    stable_abi: tuple[str, ...] = ()
    archs: tuple[str, ...] = ()


def write(claims: Claims) -> dict[str, bytes]:
    if claims == Claims():
        return {}
    return {FILE: msgspec.json.format(msgspec.json.encode(claims)) + b"\n"}


def read(data: bytes, wheel: str) -> Claims:
    try:
        claims = msgspec.json.decode(data, type=Claims)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise AuditError(
            f"{FILE} in {wheel} is damaged: {error}", hint="build the wheel again"
        ) from error
    if claims.format > _FORMAT:
        raise AuditError(f"{wheel} was built by a newer polywheel", hint="upgrade polywheel")
    return claims
