import base64
import ssl
import tarfile
import threading

import pytest
import trustme

from polywheel._base.errors import ConfigError, ToolchainError
from tests.support.file_server import Fault, serving
from tests.support.toolchains import large_archive, member, sha256, tar_gz

ARCHIVE = large_archive()
HALF = len(ARCHIVE) // 2
pytestmark = pytest.mark.usefixtures("waits")


@pytest.fixture
def url(server, fetcher):
    address = server.add("tool.tar.gz", ARCHIVE)
    fetcher.declare(url=address, sha256=sha256(ARCHIVE))
    return address


def whole(toolchain):
    return (toolchain.root / "noise").stat().st_size == 300_000


def failure(fetcher, **env):
    with pytest.raises(ToolchainError) as caught:
        fetcher.fetch(**env)
    assert fetcher.entries() == []
    return str(caught.value)


def ranges(server):
    return [headers.get("Range") for _, headers in server.requests]


def basic(login):
    return "Basic " + base64.b64encode(login.encode()).decode()


def test_a_hit_makes_no_request_and_reads_no_file_of_the_tree(server, fetcher, url, monkeypatch):
    first = fetcher.fetch()
    monkeypatch.setattr("polywheel._toolchains.checksums._describe_tree", None)
    (first.root / "noise").write_text("a rehash would notice this")
    assert fetcher.fetch() == first
    assert (first.root / "noise").read_text() == "a rehash would notice this"
    assert len(server.requests) == 1


@pytest.mark.parametrize("published", [True, False])
def test_a_body_cut_halfway_is_resumed(server, fetcher, url, published):
    if not published:
        fetcher.declare(url=url)
    server.faults = [Fault(cut_at=HALF)]
    assert whole(fetcher.fetch())
    assert ranges(server) == [None, f"bytes={HALF}-"]


def test_a_server_without_ranges_starts_again(server, fetcher, url):
    server.ranges, server.faults = False, [Fault(cut_at=HALF)]
    assert whole(fetcher.fetch())


@pytest.mark.parametrize("etags", [True, False])
def test_two_versions_of_an_unpinned_file_are_never_joined(server, fetcher, url, etags):
    fetcher.declare(url=url, unpack=False)
    server.etags, server.faults = etags, [Fault(body=large_archive(seed=1), cut_at=HALF)]
    assert (fetcher.fetch().root / "tool.tar.gz").read_bytes() == ARCHIVE


@pytest.mark.parametrize(("tag", "asked"), [('"old"', f"bytes={HALF}-"), ('W/"old"', None)])
def test_a_range_is_joined_only_under_the_same_strong_tag(server, fetcher, url, tag, asked):
    fetcher.declare(url=url, unpack=False)
    server.etags = False
    headers = {"ETag": tag, "Last-Modified": "Thu, 01 Jan 2026 00:00:00 GMT"}
    server.faults = [Fault(headers=headers, body=large_archive(seed=1), cut_at=HALF)]
    rest = {"ETag": '"new"', "Content-Range": f"bytes {HALF}-{len(ARCHIVE) - 1}/{len(ARCHIVE)}"}
    server.faults += [Fault(206, rest, ARCHIVE[HALF:])] * bool(asked)
    assert (fetcher.fetch().root / "tool.tar.gz").read_bytes() == ARCHIVE
    assert ranges(server)[1] == asked


@pytest.mark.parametrize(("age", "resumed"), [(1, True), (0, False), (None, False)])
def test_a_date_vouches_for_a_file_only_once_its_second_is_over(
    server, fetcher, url, monkeypatch, age, resumed
):
    modified = "Thu, 01 Jan 2026 00:00:00 GMT"
    now = "unknown" if age is None else f"Thu, 01 Jan 2026 00:00:0{age} GMT"
    monkeypatch.setattr(server.RequestHandlerClass, "date_time_string", lambda _: now)
    server.etags, server.faults = False, [Fault(headers={"Last-Modified": modified}, cut_at=HALF)]
    assert whole(fetcher.declare(url=url).fetch())
    assert server.requests[1][1].get("If-Range") == (modified if resumed else None)


@pytest.mark.parametrize(
    "span",
    [
        f"bytes {HALF}-{HALF + 9}/{HALF + 9}",
        f"bytes {HALF}-0/{HALF + 10}",
        f"bytes {HALF}-{HALF + 4}/{HALF + 5}",
        f"bytes {HALF + 1}-{HALF + 9}/{HALF + 10}",
        f"bytes {HALF}-{HALF + 9}/*",
        f"items {HALF}-{HALF + 9}/{HALF + 10}",
        f"bytes {HALF}-{HALF + 9}/{'9' * 5000}",
        "",
    ],
    ids=["beyond", "backwards", "overlong", "gap", "open", "unit", "huge", "none"],
)
def test_a_range_that_does_not_add_up_is_never_joined(server, fetcher, url, span):
    fetcher.declare(url=url, unpack=False)
    server.faults = [Fault(cut_at=HALF), Fault(206, {"Content-Range": span}, b"0123456789")]
    assert (fetcher.fetch().root / "tool.tar.gz").read_bytes() == ARCHIVE
    assert ranges(server) == [None, f"bytes={HALF}-", None]


def test_a_server_may_send_less_than_the_rest(server, fetcher, url):
    span = {"Content-Range": f"Bytes {HALF}-{HALF + 9}/{len(ARCHIVE)}"}
    server.faults = [Fault(cut_at=HALF), Fault(206, span, ARCHIVE[HALF : HALF + 10])]
    assert whole(fetcher.fetch())
    assert ranges(server) == [None, f"bytes={HALF}-", f"bytes={HALF + 10}-"]


def test_a_sound_mirror_is_not_blamed_for_the_origins_half(server, fetcher, url):
    fetcher.declare(url=url, sha256=sha256(ARCHIVE), mirrors=[server.add("mirror", ARCHIVE)])
    server.faults = [Fault(body=large_archive(seed=1), cut_at=HALF)]
    assert whole(fetcher.fetch(POLYWHEEL_HTTP_TRIES=1))


@pytest.mark.parametrize("location", ["http://[broken", "file:///tool.tar.gz"])
def test_a_redirect_to_nowhere_is_named(server, fetcher, url, location):
    server.faults = [Fault(302, {"Location": location})]
    assert "redirects to something" in failure(fetcher)


@pytest.mark.parametrize("login", ["http://u:secret/x", "http://u:a secret", "u:secret"])
def test_a_mirrors_misspelt_login_is_not_shown(server, fetcher, url, login):
    message = failure(fetcher, POLYWHEEL_MIRROR=f"{login}@{server.address}/gone")
    assert "secret" not in message and server.address in message


def test_a_netrc_that_is_not_text_is_named(fetcher, url, tmp_path):
    (tmp_path / "netrc").write_bytes(b"machine \xff")
    with pytest.raises(ConfigError, match="netrc cannot be read"):
        fetcher.fetch(NETRC=tmp_path / "netrc")


def test_a_token_in_the_path_is_neither_shown_nor_locked(server, fetcher):
    assert "secret" not in failure(fetcher.declare(url=f"{server.url}/t/secret/a.tgz"))
    server.add("t/secret/a.tgz", ARCHIVE)
    assert whole(fetcher.fetch()) and "secret" not in fetcher.lock.read_text()


@pytest.mark.parametrize("target", ["", "a\0" * 99, "a" * 5000], ids=["empty", "null", "long"])
def test_an_impossible_link_is_the_archives_fault(server, fetcher, target):
    fetcher.declare(url=server.add("a.tgz", tar_gz({}, member("link", tarfile.SYMTYPE, target))))
    assert "the archive is damaged" in failure(fetcher)


def test_a_link_that_keeps_dropping_finishes_while_it_gains(server, fetcher, url):
    server.faults = [Fault(cut_at=len(ARCHIVE) // 11) for _ in range(10)]
    assert whole(fetcher.fetch())


def test_a_complete_leftover_that_the_server_will_not_extend_is_fetched_again(server, fetcher, url):
    leftover = fetcher.store / "downloads" / f"{sha256(ARCHIVE)}.partial"
    leftover.parent.mkdir(parents=True)
    leftover.write_bytes(ARCHIVE)
    assert whole(fetcher.fetch())
    assert ranges(server) == [f"bytes={len(ARCHIVE)}-", None]


@pytest.mark.parametrize("wrong", [tar_gz(), ARCHIVE[:HALF] + bytes(HALF)], ids=["other", "broken"])
def test_wrong_bytes_are_retried_once_and_never_stored(server, fetcher, url, wrong):
    server.faults = [Fault(body=wrong), Fault(body=wrong)]
    assert f"is {sha256(wrong)}, and should be {sha256(ARCHIVE)}" in failure(fetcher)
    server.faults = [Fault(body=wrong)]
    assert whole(fetcher.fetch())


def test_an_unpinned_archive_that_is_cut_short_is_not_pinned(server, fetcher):
    fetcher.declare(url=server.add("tool.tar.gz", ARCHIVE[:HALF]))
    assert "damaged or cut short" in failure(fetcher)
    assert not fetcher.lock.exists()


def test_waits_double_and_honour_retry_after(server, fetcher, url, waits):
    server.faults = [Fault(500), Fault(502), Fault(429, {"Retry-After": 7}), Fault(503)]
    assert whole(fetcher.fetch())
    assert waits == [0.5, 1, 7, 4]


def test_a_wait_of_hours_is_reported_and_not_made(server, fetcher, url, waits):
    server.faults = [Fault(503, {"Retry-After": 7200})]
    assert "asks to wait 7200 s" in failure(fetcher)
    assert waits == []


def test_a_silent_server_times_out(server, fetcher, url):
    server.faults = [Fault(cut_at=0, resume=(resume := threading.Event()))]
    assert "timed out" in failure(fetcher, POLYWHEEL_HTTP_TIMEOUT=1, POLYWHEEL_HTTP_TRIES=1)
    resume.set()


def test_mirrors_are_tried_before_any_wait(server, fetcher, url, waits):
    server.faults = [Fault(503)]
    mirrors = [f"{server.url}/gone/tool.tar.gz", f"{server.url}/"]
    fetcher.declare(url=f"{server.url}/busy/tool.tar.gz", sha256=sha256(ARCHIVE), mirrors=mirrors)
    assert whole(fetcher.fetch())
    assert (len(server.requests), waits) == (3, [])


def test_the_error_lists_each_url_status_and_proxy_without_credentials(server, fetcher):
    with serving() as proxy:
        proxy.faults = [Fault(403), *(Fault(500) for _ in range(5))]
        first = f"http://ann:s3cret@{server.address}/a/tool.tar.gz?token=s3cret"
        fetcher.declare(url=first, mirrors=[f"{server.url}/b/"])
        message = failure(fetcher, http_proxy=f"http://bob:s3cret%40@{proxy.address}")
    via = f"through the proxy http://{proxy.address}"
    assert f"/a/tool.tar.gz?***  HTTP 403 Forbidden, {via}" in message
    assert f"{server.url}/b/tool.tar.gz  HTTP 500 Internal Server Error, {via}" in message
    assert "s3cret" not in message + "".join(fetcher.report.notes)
    assert proxy.requests[0][1]["Proxy-Authorization"] == basic("bob:s3cret@")
    assert server.requests == []


def test_a_proxy_that_refuses_a_tunnel_is_named(server, fetcher):
    fetcher.declare(url=f"https://{server.address}/tool.tar.gz")
    with serving() as proxy:
        message = failure(fetcher, https_proxy=f"bob:s3cret@{proxy.address}")
    assert "501" in message and f"the proxy {proxy.url}" in message and "s3cret" not in message


def test_no_proxy_is_honoured(server, fetcher, url):
    with serving() as proxy:
        assert whole(fetcher.fetch(HTTP_PROXY=proxy.url, NO_PROXY="localhost,127.0.0.1"))
    assert proxy.requests == []


def test_a_login_reaches_its_own_host_alone_and_stays_out_of_the_store(server, fetcher):
    with serving() as other:
        server.faults = [Fault(302, {"Location": other.add("tool.tar.gz", ARCHIVE)})]
        fetcher.declare(url=f"http://ann:s3cret%E2%82%AC@{server.address}/tool.tar.gz?token=s3cret")
        assert whole(fetcher.fetch())
    assert server.requests[0][1]["Authorization"] == basic("ann:s3cret€")
    assert "Authorization" not in other.requests[0][1]
    written = [fetcher.lock, *(path for path in fetcher.store.rglob("*") if path.is_file())]
    assert not any(b"s3cret" in path.read_bytes() for path in written)


def test_netrc_supplies_a_login(server, fetcher, url):
    netrc = fetcher.write("netrc", "machine 127.0.0.1 login ann s3cret\n")
    with pytest.raises(ConfigError, match="cannot be parsed") as caught:
        fetcher.fetch(NETRC=netrc)
    assert "s3cret" not in str(caught.value)
    netrc.write_text("machine 127.0.0.1 login ann password s3cret\n")
    fetcher.fetch(NETRC=netrc)
    assert server.requests[0][1]["Authorization"] == basic("ann:s3cret")


def test_a_private_ca_must_be_named_and_plain_http_needs_a_digest(server, fetcher, url):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    ca = fetcher.write("ca.pem", authority.cert_pem.bytes().decode())
    with serving(tls) as secure:
        fetcher.declare(url=secure.add("tool.tar.gz", ARCHIVE))
        assert "SSL_CERT_FILE can name your CA" in failure(fetcher)
        secure.faults = [Fault(302, {"Location": url})]
        assert "redirects to plain HTTP" in failure(fetcher, SSL_CERT_FILE=ca)
        assert whole(fetcher.fetch(REQUESTS_CA_BUNDLE=ca))

        netrc = fetcher.write("netrc", "machine 127.0.0.1 login ann password s3cret\n")
        fetcher.declare(url=f"{secure.url}/other.tgz", sha256=sha256(tar_gz()))
        secure.faults = [Fault(302, {"Location": server.add("other.tgz", tar_gz())})]
        fetcher.fetch(SSL_CERT_FILE=ca, NETRC=netrc)
    assert secure.requests[-1][1]["Authorization"] == basic("ann:s3cret")
    assert ["Authorization" in headers for _, headers in server.requests] == [False]


@pytest.mark.parametrize("keys", [{}, {"sha256": "0" * 64}])
def test_an_html_page_is_called_one(server, fetcher, keys):
    page = b"\n<!DOCTYPE html><html><body>Please sign in</body></html>"
    fetcher.declare(url=server.add("tool.tar.gz", page), **keys)
    assert "it is an HTML page" in failure(fetcher)


@pytest.mark.parametrize("page", [b"<h1>Blocked</h1>", b'<?xml version="1.0"?><Error/>'])
def test_other_markup_is_no_archive_and_may_be_a_single_file(server, fetcher, page):
    assert "HTML or XML page" in failure(fetcher.declare(url=server.add("tool.zip", page)))
    root = fetcher.declare(url=server.add("tool.xml", page)).fetch().root
    assert (root / "tool.xml").read_bytes() == page


def test_a_mirror_that_gives_a_new_url_the_old_file_is_pointed_out(server, fetcher):
    server.add("sdk.tgz", ARCHIVE)
    for version, warnings in (("1", 0), ("2", 1)):
        fetcher.declare(url=f"{server.url}/{version}/sdk.tgz").fetch(POLYWHEEL_MIRROR=server.url)
        assert sum("another URL gave" in text for text in fetcher.report.warnings) == warnings


def test_a_mirror_folder_replaces_the_origin_even_offline(server, fetcher, url, tmp_path):
    folder = tmp_path / "my mirror"
    folder.mkdir()
    assert "there is no such file" in failure(fetcher, POLYWHEEL_MIRROR=folder)
    (folder / "tool.tar.gz").write_bytes(ARCHIVE)
    assert whole(fetcher.fetch(POLYWHEEL_MIRROR=folder.as_uri(), POLYWHEEL_OFFLINE=1))
    assert server.requests == []


def test_offline_makes_no_request_and_lists_all_that_is_missing(server, fetcher, url):
    tables = {"b": f'git = "{server.url}/r.git"\nrev = "v1"', "c": 'conda = ["mlir=21"]'}
    tables["d"] = f'pypi = ["nothing==1"]\nindex = "{server.url}/simple"'
    more = "".join(f"[tool.polywheel.toolchains.{k}]\n{text}\n" for k, text in tables.items())
    fetcher.declare(url=url, more=more)
    message = failure(fetcher, POLYWHEEL_OFFLINE="Yes")
    assert all(part in message for part in (url, "r.git v1", "mlir=21", "nothing==1"))
    assert server.requests == []


def test_a_removed_tree_is_made_again_from_the_download_unless_that_is_damaged(
    server, fetcher, url
):
    (fetcher.fetch().root.parents[1] / "entry.json").write_text("{")
    assert whole(fetcher.fetch(POLYWHEEL_OFFLINE=1))
    (fetcher.entries()[0] / "entry.json").unlink()
    (fetcher.store / "downloads" / sha256(ARCHIVE)).write_bytes(ARCHIVE[:HALF])
    assert whole(fetcher.fetch())
    assert len(server.requests) == 2


def test_progress_counts_bytes_to_the_end(fetcher, url):
    events = []
    fetcher.report.progress = lambda *event, unit: events.append((*event, unit))
    fetcher.fetch()
    assert events[-1] == ("tool.tar.gz", len(ARCHIVE), len(ARCHIVE), "B")
