"""Where this copy of polywheel came from, as a URL that another project can require."""

from __future__ import annotations

import json
from importlib import metadata
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit, urlunsplit
from urllib.request import url2pathname

import polywheel
from polywheel._base.context import Context
from polywheel._base.errors import ConfigError

_HINT = "pass --source with polywheel's wheel file, its checkout, or git+URL@COMMIT"


def own_url(ctx: Context) -> str:
    """Never the bare name: on a public index, that could be anyone's package."""
    package = Path(polywheel.__file__).resolve().parent
    checkout = package.parents[1]
    if package.parent.name == "python" and (checkout / "pyproject.toml").is_file():
        return checkout.as_uri()
    for installed in metadata.distributions(name="polywheel", path=[str(package.parent)]):
        if record := installed.read_text("direct_url.json"):
            return given_url(ctx, recorded_url(json.loads(record)))
    raise ConfigError(
        "polywheel was installed by name, so there is no source for the new project to point at",
        hint=_HINT,
    )


def recorded_url(record: dict[str, Any]) -> str:
    """Return the URL of a direct_url.json, which installers leave for anything not on an index."""
    url = str(record["url"])
    if vcs := record.get("vcs_info"):
        url = f"{vcs['vcs']}+{url.partition('?')[0]}@{vcs['commit_id']}"
    if folder := record.get("subdirectory"):
        url += f"#subdirectory={folder}"
    return url


def given_url(ctx: Context, source: str) -> str:
    """Turn a path or URL into one that is safe to commit."""
    try:
        parts = urlsplit(source if "://" in source else ctx.expand(source).as_uri())
    except ValueError as error:
        raise ConfigError("polywheel's source is not a valid URL", hint=_HINT) from error
    if parts.scheme == "file" and not Path(url2pathname(parts.path)).exists():
        raise ConfigError(
            f"the new project would install polywheel from {url2pathname(parts.path)}, "
            "which does not exist",
            hint=_HINT,
        )
    host = parts.netloc.rpartition("@")[2]
    if parts.scheme.endswith("ssh") and parts.username:
        host = f"{parts.username}@{host}"  # An account such as `git` is part of the address.
    if parts.query or host != parts.netloc:
        ctx.report.note("the credentials and query of polywheel's URL are left out of the project")
    # urlunsplit drops the empty host of a scheme that it does not know, such as git+file.
    rest = urlunsplit(("", "", host + parts.path, "", parts.fragment))
    return f"{parts.scheme}://" + quote(rest, safe="/:@#=&%+[]")
