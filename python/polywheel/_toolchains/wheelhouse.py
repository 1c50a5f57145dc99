"""Gathers the wheels that an environment was made from, so that it can be made with no index."""

from __future__ import annotations

from pathlib import Path

from polywheel._base.context import Context
from polywheel._base.errors import ToolchainError
from polywheel._base.freshness import sha256
from polywheel._envs import packages
from polywheel._envs.model import Environment
from polywheel._envs.uv import run_uv, wheelhouse
from polywheel._toolchains import addresses, stored
from polywheel._toolchains.download import download
from polywheel._toolchains.sources import pypi_resolver


def wheels_of(ctx: Context, environment: Environment, index: str | None) -> dict[str, str]:
    """Put a wheel of each of its own packages in the downloads.

    Return their paths in the wheelhouse, and their digests.
    """
    by_index: dict[str | None, list[str]] = {}
    for name, package in packages.installed(environment.site_dirs[:1]).items():
        origin = package.record / "direct_url.json"
        if not origin.exists():
            serves = index if packages.framework_of(name) else None
            by_index.setdefault(serves, []).append(f"{name}=={package.version}")
        elif '"file:' not in origin.read_text():
            raise ToolchainError(
                f"{name} is required by URL, and a bundle cannot stand in for a URL",
                hint="require it by name and version, or by a path in the project",
            )
    wheels = {}
    flags = ["--no-deps", f"--python={environment.python}"]
    with stored.workshop(
        ctx, "downloads", environment.python, "an environment's wheels"
    ) as scratch:
        for serves, requirements in by_index.items():
            for release in pypi_resolver.releases(ctx, requirements, flags, scratch, serves):
                name, (place, digest) = next(iter(release.files.items()))
                digest = download(ctx, name, [place], digest)
                if not name.endswith(".whl"):
                    name, digest = _built(ctx, environment, name, digest, scratch)
                wheels[str((wheelhouse(ctx, serves) / name).relative_to(wheelhouse(ctx)))] = digest
    return wheels


def _built(
    ctx: Context, environment: Environment, sdist: str, digest: str, scratch: Path
) -> tuple[str, str]:
    """Build an sdist here, since its own build requirements would not be there offline."""
    source, out = scratch / addresses.file_name(sdist), scratch / digest
    source.hardlink_to(stored.download_path(ctx, digest))
    args = ["build", "--wheel", f"--python={environment.python}", f"--out-dir={out}", str(source)]
    run_uv(ctx, args, what=f"building {sdist}")
    (wheel,) = out.glob("*.whl")
    digest = sha256(wheel)
    wheel.replace(stored.download_path(ctx, digest))
    return wheel.name, digest
