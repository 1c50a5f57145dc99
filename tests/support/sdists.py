"""Downloads other projects' sources from the index that pip is set to use."""

import hashlib
import html
import os
import re
import subprocess
import sys
import tarfile
import urllib.parse
import urllib.request
from pathlib import Path

from packaging.utils import canonicalize_name, parse_sdist_filename
from packaging.version import Version

_TIMEOUT_SECONDS = 180


def fetch_sdist(name: str, version: str, into: Path) -> Path:
    """Unpack a verified sdist under `into`, and return its top folder.

    `pip download` would run the project's setup.py, which for a torch extension needs torch.
    """
    url, digest = _find(name, version)
    with urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
        body = response.read()
    if hashlib.sha256(body).hexdigest() != digest:
        raise RuntimeError(f"{name} {version} does not have the SHA-256 that the index lists")
    into.mkdir(parents=True, exist_ok=True)
    archive = into / f"{name}-{version}.tar.gz"
    archive.write_bytes(body)
    with tarfile.open(archive) as tar:
        tar.extractall(into, filter="data")
        (top,) = {member.split("/")[0] for member in tar.getnames()}
    archive.unlink()
    return into / top


def _find(name: str, version: str) -> tuple[str, str]:
    project = canonicalize_name(name)
    request = urllib.request.Request(f"{_index()}/{project}/", headers={"Accept": "text/html"})
    with urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS) as response:
        page, base = response.read().decode(), response.url
    for link, digest in re.findall(r'href="([^"#]+\.tar\.gz)#sha256=([0-9a-f]{64})"', page):
        url = urllib.parse.urljoin(base, html.unescape(link))
        if parse_sdist_filename(url.rpartition("/")[2]) == (project, Version(version)):
            return url, digest
    raise RuntimeError(f"the index lists no sdist of {name} {version} with a SHA-256")


def _index() -> str:
    """pip's help is the one place that shows its index after defaults, files and variables."""
    text = subprocess.check_output(
        [sys.executable, "-m", "pip", "download", "--help"],
        env={**os.environ, "COLUMNS": "1000", "NO_COLOR": "1"},
        text=True,
    )
    found = re.search(r"--index-url.*?\(default:?\s+(\S+?)/?\)", text, re.DOTALL)
    if not found:
        raise RuntimeError("`pip download --help` names no default index")
    return found[1]
