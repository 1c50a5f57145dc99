"""Brings one file into the store: verified, resumed, retried, and from whichever address works."""

from __future__ import annotations

import hashlib
import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from time import sleep

from polywheel._base import locks, state
from polywheel._base.context import Context
from polywheel._base.errors import ToolchainError
from polywheel._toolchains import addresses, stored
from polywheel._toolchains.failures import BadContent, Failed, OfflineError
from polywheel._toolchains.streams import Ahead
from polywheel._toolchains.transfer import Transfer, blocks
from polywheel._toolchains.tree import MAX_BYTES

Consumer = Callable[[Iterator[bytes], Path], None]
"""Reads a download as it arrives, and is called anew for each attempt."""

_FIRST_WAIT = 0.5
_LONGEST_BACK_OFF = 30
_MOST_ATTEMPTS = 200


def download(
    ctx: Context,
    name: str,
    places: Sequence[str],
    sha256: str | None,
    consume: Consumer | None = None,
    hint: str = "",
    anew: bool = False,
) -> str:
    """Return the file's SHA-256, which is its name in the store. `anew` ignores a copy there."""
    partial = stored.download_path(ctx, f"{sha256 or state.key_of(places)}.partial")
    with locks.locked(ctx, stored.lock_of(partial), name):
        if sha256 and not anew and is_kept(ctx, name, sha256, consume):
            return sha256
        usable = [place for place in places if not (ctx.offline and addresses.is_remote(place))]
        if ctx.offline and not any(Path(place).is_file() for place in usable):
            raise OfflineError(name)

        def attempt(place: str) -> str:
            transfer = Transfer(ctx, name, place, partial, verified=bool(sha256))
            try:
                digest = _read(name, transfer.chunks(), partial, sha256, consume)
            except (BadContent, ToolchainError, OSError) as error:
                transfer.forget()
                if transfer.resumed and isinstance(error, BadContent):
                    return attempt(place)  # The wrong part may have come from another place.
                raise
            transfer.keep_as(stored.download_path(ctx, digest))
            return digest

        return _persist(ctx, name, usable, attempt, partial, hint)


def is_kept(ctx: Context, name: str, sha256: str, consume: Consumer | None = None) -> bool:
    """Say whether the store has the file, unharmed. A damaged copy is removed."""
    path = stored.download_path(ctx, sha256)
    if not path.is_file():
        return False
    try:
        _read(name, blocks(path), path, sha256, consume)
    except BadContent:
        ctx.report.warn(f"the store's copy of {name} is damaged, so it is fetched again")
        path.unlink(missing_ok=True)
        return False
    return True


def _persist(
    ctx: Context,
    name: str,
    places: list[str],
    attempt: Callable[[str], str],
    partial: Path,
    hint: str,
) -> str:
    """Try each place in turn, and go round again while one of them may yet answer."""
    tries = ctx.count("POLYWHEEL_HTTP_TRIES") or 5
    failures: dict[str, Failed] = {}
    strikes: Counter[str] = Counter()
    furthest = 0
    for _ in range(_MOST_ATTEMPTS):
        for place in list(places):
            try:
                return attempt(place)
            except Failed as failure:
                failures[place] = failure
                ctx.report.detail(f"{addresses.shown(place)}  {failure}")
                size = partial.stat().st_size if partial.exists() else 0
                # A link that keeps dropping but gets further each time will finish.
                strikes[place] += size <= furthest
                furthest = max(size, furthest)
                # Wrong bytes may be one bad transfer, but are too costly to ask for many times.
                allowed = 2 if isinstance(failure, BadContent) else tries if failure.again else 0
                if strikes[place] >= min(allowed, tries):
                    places.remove(place)
        if not places:
            break
        rounds = min(strikes[place] for place in places)
        back_off = min(_FIRST_WAIT * 2 ** (rounds - 1), _LONGEST_BACK_OFF)
        wait = max(back_off, *(failures[place].wait for place in places))
        ctx.report.note(f"{name}: {failures[places[0]]}; trying again in {wait:.1f} s")
        sleep(wait)
    wrong = any(isinstance(failure, BadContent) for failure in failures.values())
    raise ToolchainError(
        f"{name} could not be fetched",
        details=[f"{addresses.shown(place)}  {failure}" for place, failure in failures.items()],
        hint=(wrong and hint) or "check the address and the proxy, or set POLYWHEEL_MIRROR",
    )


def _read(
    name: str, chunks: Iterator[bytes], path: Path, expected: str | None, consume: Consumer | None
) -> str:
    digest = hashlib.sha256()

    def hashed() -> Iterator[bytes]:
        size = 0
        for chunk in _not_a_page(name, chunks):
            size += len(chunk)
            if size > MAX_BYTES:
                raise ToolchainError(
                    f"{name} is larger than the limit of {MAX_BYTES >> 30} GiB",
                    hint="fetch it yourself, and name the folder with `path`",
                )
            digest.update(chunk)
            yield chunk

    objection: Exception | None = None
    with Ahead(hashed()) as ahead:
        try:
            if consume:
                consume(ahead, path)
        except (BadContent, ToolchainError) as error:
            if not expected:
                raise
            objection = error  # If the digest is wrong too, that is the real cause.
        for _ in ahead:
            pass
    if expected and digest.hexdigest() != expected:
        raise BadContent(f"its SHA-256 is {digest.hexdigest()}, and should be {expected}")
    if isinstance(objection, BadContent):
        raise ToolchainError(
            f"{name} has the expected SHA-256, but {objection}",
            hint="use a tar (plain, gz, xz, bz2 or zstd) or a zip, or set `unpack = false`",
        )
    if objection:
        raise objection
    return digest.hexdigest()


def _not_a_page(name: str, chunks: Iterator[bytes]) -> Iterator[bytes]:
    head = b""
    while len(head) < 512 and (chunk := next(chunks, b"")):
        head += chunk
    if not head:
        raise BadContent("it is empty")
    start = head[:512].lstrip(b"\xef\xbb\xbf \t\r\n").lower()
    html = any(tag in start for tag in (b"<html", b"<!doctype html"))
    unexpected = addresses.names_archive(name) or (html and not name.endswith((".html", ".htm")))
    if start.startswith(b"<") and unexpected:
        kind = "HTML" if html else "HTML or XML"
        raise BadContent(
            f"it is an {kind} page, such as an error or a login page, and not the file"
        )
    return itertools.chain([head], chunks)
