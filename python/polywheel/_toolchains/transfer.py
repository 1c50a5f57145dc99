"""One attempt at a download, which goes on from where an earlier one stopped."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from datetime import timedelta
from pathlib import Path

from polywheel._base import state
from polywheel._base.context import Context
from polywheel._toolchains import addresses
from polywheel._toolchains.failures import BadContent, Failed
from polywheel._toolchains.streams import CHUNK

_SPAN = re.compile(r"bytes (\d{1,19})-(\d{1,19})/(\d{1,19})", re.IGNORECASE)


def blocks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while block := file.read(CHUNK):
            yield block


def _version(headers: Mapping[str, str]) -> str | None:
    return headers.get("ETag") or headers.get("Last-Modified")


def _is_strong(headers: Mapping[str, str]) -> bool:
    """Say whether the file's version vouches for its bytes, by RFC 9110, section 8.8."""
    from email.utils import parsedate_to_datetime as moment

    if tag := headers.get("ETag"):
        return not tag.startswith("W/")
    try:
        age = moment(headers.get("Date", "")) - moment(headers.get("Last-Modified", ""))
    except (ValueError, TypeError, OverflowError):
        return False
    return age >= timedelta(seconds=1)  # Else it may change again and keep its date.


class Transfer:
    def __init__(self, ctx: Context, name: str, place: str, partial: Path, verified: bool) -> None:
        self._ctx = ctx
        self._name = name
        self._place = place
        self._partial = partial
        self._verified = verified
        self._version = partial.with_suffix(".version")
        self.resumed = False

    def chunks(self) -> Iterator[bytes]:
        """Yield the whole file: first what is on disk already, then the rest as it is saved."""
        done, total, rest = self._remote() if addresses.is_remote(self._place) else self._local()
        self.resumed = bool(done)
        if done:
            yield from blocks(self._partial)
        try:
            with self._partial.open("ab" if done else "wb") as file:
                for chunk in rest:
                    file.write(chunk)
                    file.flush()
                    done += len(chunk)
                    if done != total:
                        self._ctx.report.progress(self._name, done, total, unit="B")
                    yield chunk
        finally:
            self._ctx.report.progress(self._name, done, done, unit="B")
        if total is not None and done < total:
            raise Failed(f"the answer was cut short at {done} of {total} bytes", again=True)
        if total is not None and done > total:
            raise BadContent(f"it should have {total} bytes, and has {done}")

    def keep_as(self, path: Path) -> None:
        self._partial.replace(path)
        self.forget()

    def forget(self) -> None:
        self._partial.unlink(missing_ok=True)
        self._version.unlink(missing_ok=True)

    def _local(self) -> tuple[int, int | None, Iterator[bytes]]:
        path = Path(self._place)
        if not path.is_file():
            raise Failed("there is no such file")
        self.forget()
        return 0, path.stat().st_size, blocks(path)

    def _remote(self) -> tuple[int, int | None, Iterator[bytes]]:
        from polywheel._toolchains import web

        headers = self._resuming()
        done = self._partial.stat().st_size if headers else 0
        reply = web.get(self._ctx, self._place, headers, self._verified)
        if reply.status == 200:
            self.forget()
            if _is_strong(reply.headers):
                state.save(self._version, (state.key_of(self._place), _version(reply.headers)))
            length = re.fullmatch(r"\d{1,19}", reply.headers.get("Content-Length", ""))
            return 0, int(length[0]) if length else None, reply.chunks
        span = _SPAN.fullmatch(reply.headers.get("Content-Range", "").strip())
        # Some servers honour Range and ignore If-Range.
        same = "If-Range" not in headers or _version(reply.headers) in (None, headers["If-Range"])
        first, last, total = map(int, span.groups()) if span else (0, 0, 0)
        if reply.status == 206 and same and done == first <= last < total:
            return done, total, reply.chunks
        if not done:
            raise Failed(f"HTTP {reply.status} to a request for the whole file")
        self.forget()
        return self._remote()

    def _resuming(self) -> dict[str, str]:
        """Ask for the rest only if joining two versions of the file would be noticed."""
        size = self._partial.stat().st_size if self._partial.exists() else 0
        if not size:
            return {}
        headers = {"Range": f"bytes={size}-"}
        place, version = state.load(self._ctx, self._version, tuple[str, str]) or ("", "")
        if place == state.key_of(self._place):
            return headers | {"If-Range": version}
        return headers if self._verified else {}
