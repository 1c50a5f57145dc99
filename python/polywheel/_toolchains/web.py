"""One HTTP request, with the user's proxy, certificates and credentials."""

from __future__ import annotations

import base64
import netrc
import os
import ssl
import urllib.request
from collections.abc import Iterator, Mapping
from urllib.parse import unquote, urljoin

import urllib3
from msgspec import Struct
from urllib3.exceptions import HTTPError, InvalidHeader, LocationParseError, ProxyError
from urllib3.util import Url, parse_url

from polywheel import __version__
from polywheel._base.context import Context
from polywheel._base.errors import ConfigError
from polywheel._toolchains.failures import Failed
from polywheel._toolchains.streams import CHUNK

_REDIRECTS = 10
_LONGEST_WAIT = 300
_WORTH_RETRYING = (408, 425, 429, 500, 502, 503, 504)
_CA_FILES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE")


class Response(Struct, frozen=True):
    status: int
    headers: Mapping[str, str]
    chunks: Iterator[bytes]


def get(ctx: Context, address: str, headers: Mapping[str, str], verified: bool) -> Response:
    """Follow redirects by hand, since each host has a proxy and credentials of its own."""
    url, exposed = _parsed(address), False
    for _ in range(_REDIRECTS):
        proxy = _proxy(ctx, url)
        via = f", through the proxy {proxy.scheme}://{proxy.netloc}" if proxy else ""
        login = _login("Authorization", None if exposed else _credentials(ctx, url))
        reply = _request(ctx, url, proxy, {**login, **headers}, via)
        location = reply.get_redirect_location()
        if reply.status in (200, 206, 416):
            return Response(reply.status, reply.headers, _body(reply, via))
        reply.close()
        if not location:
            raise _refusal(reply, via)
        try:
            target = _parsed(urljoin(url._replace(auth=None).url, location))
        except (ValueError, Failed):
            raise Failed("it redirects to something that is not an http or https URL") from None
        # Whoever asked for https does not expect their password to be sent in the clear.
        exposed = target.scheme == "http" and (exposed or url.scheme == "https")
        if exposed and not verified:
            raise Failed("it redirects to plain HTTP, and there is no digest to check")
        if (target.scheme, target.netloc) == (url.scheme, url.netloc):
            target = target._replace(auth=target.auth or url.auth)
        url = target
    raise Failed(f"it redirects more than {_REDIRECTS} times")


def _parsed(address: str) -> Url:
    try:
        url = parse_url(address)
    except LocationParseError:
        raise Failed("it is not a valid URL") from None
    if url.scheme not in ("http", "https") or not url.host:
        raise Failed("only http, https and file URLs can be fetched")
    return url


def _request(
    ctx: Context, url: Url, proxy: Url | None, extra: Mapping[str, str], via: str
) -> urllib3.BaseHTTPResponse:
    secure = "https" in (url.scheme, proxy and proxy.scheme)
    context = _certificates(ctx) if secure else None
    pool = urllib3.PoolManager(ssl_context=context)
    if proxy:
        pool = urllib3.ProxyManager(
            proxy._replace(auth=None).url,
            proxy_headers=_login("Proxy-Authorization", unquote(proxy.auth or "")),
            ssl_context=context,
            proxy_ssl_context=context,
        )
    headers = {"User-Agent": f"polywheel/{__version__}", "Accept-Encoding": "identity"}
    try:
        return pool.request(
            "GET",
            url._replace(auth=None, fragment=None).url,
            headers={**headers, **extra},
            timeout=ctx.count("POLYWHEEL_HTTP_TIMEOUT") or 60,
            retries=False,
            redirect=False,
            preload_content=False,
            decode_content=False,
        )
    except HTTPError as error:
        raise _broken(error, via) from None


def _login(header: str, login: str | None) -> dict[str, str]:
    # urllib3's own helper takes only Latin-1.
    return {header: f"Basic {base64.b64encode(login.encode()).decode()}"} if login else {}


def _body(reply: urllib3.BaseHTTPResponse, via: str) -> Iterator[bytes]:
    try:
        # read1 hands over what has arrived, so a cut loses nothing that could be resumed from.
        while chunk := reply.read1(CHUNK, decode_content=False):
            yield chunk
    except HTTPError as error:
        raise _broken(error, via) from None
    finally:
        reply.close()


def _broken(error: HTTPError, via: str) -> Failed:
    """Describe the root cause. urllib3's own messages repeat the URL, query and all."""
    cause: BaseException = error.original_error if isinstance(error, ProxyError) else error
    while deeper := cause.__cause__ or cause.__context__:
        cause = deeper
    if isinstance(cause, ssl.SSLCertVerificationError):
        return Failed(f"{cause.verify_message}{via}; SSL_CERT_FILE can name your CA")
    if isinstance(cause, TimeoutError):
        return Failed(f"timed out{via}", again=True)
    if isinstance(cause, OSError):
        return Failed(f"{cause.strerror or cause}{via}", again=True)
    return Failed(f"the answer was cut short or malformed{via}", again=True)


def _refusal(reply: urllib3.BaseHTTPResponse, via: str) -> Failed:
    status = f"HTTP {reply.status} {reply.reason}{via}"
    try:
        wait = urllib3.Retry().get_retry_after(reply) or 0
    except InvalidHeader:
        wait = 0
    if wait > _LONGEST_WAIT:
        return Failed(f"{status}; it asks to wait {wait:.0f} s")
    return Failed(status, again=reply.status in _WORTH_RETRYING, wait=wait)


def _proxy(ctx: Context, url: Url) -> Url | None:
    def setting(name: str) -> str | None:
        return ctx.value(name) or ctx.value(name.upper())

    address = setting(f"{url.scheme}_proxy") or setting("all_proxy")
    bypass = urllib.request.proxy_bypass_environment  # type: ignore[attr-defined]
    if not address or bypass(url.netloc, {"no": setting("no_proxy") or ""}):
        return None
    try:
        return _parsed(address if "://" in address else f"http://{address}")
    except Failed:
        raise ConfigError(
            f"the proxy for {url.scheme} is not an http or https URL",
            hint=f"check {url.scheme}_proxy and all_proxy",
        ) from None


def _certificates(ctx: Context) -> ssl.SSLContext:
    context = ssl.create_default_context()
    for name in (*_CA_FILES, "SSL_CERT_DIR"):
        for path in ctx.paths(name):
            try:
                context.load_verify_locations(*((None, path) if path.is_dir() else (path,)))
            except OSError as error:
                raise ConfigError(
                    f"{name}={path} holds no certificates: {error.strerror}",
                    hint="name a PEM file, or unset it",
                ) from None
    return context


def _credentials(ctx: Context, url: Url) -> str | None:
    if url.auth:
        user, _, password = url.auth.partition(":")
        return f"{unquote(user)}:{unquote(password)}"
    path = ctx.path("NETRC") or ctx.expand("~/.netrc")
    if not os.path.isfile(path):
        return None
    try:
        found = netrc.netrc(path).authenticators(url.host or "")
    except netrc.NetrcParseError as error:
        # The error's own text quotes the token, which may be a password.
        raise ConfigError(
            f"{path} cannot be parsed near line {error.lineno}", hint="mend it, or set NETRC"
        ) from None
    except (UnicodeDecodeError, OSError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8"
        raise ConfigError(f"{path} cannot be read: {cause}", hint="mend it, or set NETRC") from None
    return f"{found[0]}:{found[2]}" if found else None
