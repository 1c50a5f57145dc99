"""What the searches for a CUDA toolkit and for a ROCm have in common."""

from __future__ import annotations

from polywheel._backends.kind import BackendQuery
from polywheel._sdk.model import Search


def needs_catalog_entry(query: BackendQuery, toolkit: Search, entry: str) -> bool:
    """Say whether a build takes its toolkit from a catalog entry, fetched already or not."""
    if toolkit.found:
        return toolkit.found.place.origin == f"toolchain {entry}"
    # A download must not paper over a variable that names a bad toolkit.
    return not toolkit.refused and query.fetch_sdk is not False


def release_of(version: str) -> str:
    """Return the `12.8` of `12.8.93`.

    Toolkits' versions are split by hand because `packaging` refuses some of them, such as the
    `6.4.43482-0f2d60242` that a ROCm build of torch reports.
    """
    return ".".join(version.split(".")[:2])
