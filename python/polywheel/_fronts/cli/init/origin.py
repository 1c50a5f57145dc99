"""Where this copy of polywheel came from, as a URL that another project can require."""

from __future__ import annotations

import json
from importlib import metadata
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit
from urllib.request import url2pathname

import polywheel
from polywheel._base.context import Context
from polywheel._base.errors import ConfigError

_HINT = "pass --source with polywheel's wheel file, its checkout, or git+URL@COMMIT"


def url_of_this_copy(ctx: Context) -> str:
    """Return the URL of the checkout that is running, or the one that it was installed from.

    The bare name will not do: on a public index, that could be anyone's package.
    """
    package = Path(polywheel.__file__).resolve().parent
    checkout = package.parents[1]
    if package.parent.name == "python" and (checkout / "pyproject.toml").is_file():
        return checkout.as_uri()
    for distribution in metadata.distributions(name="polywheel", path=[str(package.parent)]):
        record = distribution.read_text("direct_url.json")
        if record:
            return url_to_commit(ctx, recorded_url(json.loads(record)))
    raise ConfigError(
        "polywheel was installed by name, so there is no source for the new project to point at",
        hint=_HINT,
    )


def recorded_url(record: dict[str, Any]) -> str:
    """Return the URL of a direct_url.json, which installers leave for anything not on an index."""
    url = str(record["url"])
    vcs = record.get("vcs_info")
    if vcs:
        # The query is dropped, since an `@COMMIT` after it would be read as part of it.
        repository = url.partition("?")[0]
        url = f"{vcs['vcs']}+{repository}@{vcs['commit_id']}"
    if record.get("subdirectory"):
        url += f"#subdirectory={record['subdirectory']}"
    return url


def url_to_commit(ctx: Context, source: str) -> str:
    """Turn a path or URL into a URL with no credentials, which a project can safely commit."""
    try:
        if "://" not in source:
            source = ctx.expand(source).as_uri()
        parts = urlsplit(source)
    except ValueError as error:
        raise ConfigError("polywheel's source is not a valid URL", hint=_HINT) from error
    if parts.scheme == "file":
        path = url2pathname(parts.path)
        if not Path(path).exists():
            raise ConfigError(
                f"the new project would install polywheel from {path}, which does not exist",
                hint=_HINT,
            )
    host = parts.netloc.rpartition("@")[2]
    if parts.scheme.endswith("ssh") and parts.username:
        host = f"{parts.username}@{host}"  # An account such as `git` is part of the address.
    if parts.query or host != parts.netloc:
        ctx.report.note("the credentials and query of polywheel's URL are left out of the project")
    # Joined by hand, since urlunsplit drops the empty host of a scheme such as git+file.
    address = host + parts.path
    if parts.fragment:
        address += f"#{parts.fragment}"
    # The URL goes into a requirement inside a TOML string, which a space or a quote would end.
    return f"{parts.scheme}://" + quote(address, safe="/:@#=&%+[]")
