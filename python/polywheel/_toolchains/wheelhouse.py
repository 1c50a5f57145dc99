"""Gathers the wheels that an environment was made from, so that it can be made with no index.

The wheels travel in a `bundle`. The *wheelhouse* is the store's folder into which `cache.import`
puts them, and where `_envs.uv.run_uv` looks first.
"""

from __future__ import annotations

from pathlib import Path

from polywheel._base import state, store
from polywheel._base.context import Context
from polywheel._base.errors import ToolchainError
from polywheel._base.freshness import sha256
from polywheel._envs import packages
from polywheel._envs.model import Environment
from polywheel._envs.uv import run_uv, wheelhouse
from polywheel._toolchains import addresses, stored
from polywheel._toolchains.download.verified import download_file
from polywheel._toolchains.sources import pypi_resolver


def wheels_of(ctx: Context, environment: Environment, index: str | None) -> dict[str, str]:
    """Download a wheel of each package in an environment into the store.

    `index` is the package index that serves the framework. The result maps each wheel's path in the
    wheelhouse to its SHA-256.
    """
    requirements_by_index = _requirements_by_index(environment, index)
    digests = {}
    flags = ["--no-deps", f"--python={environment.python}"]
    # Nothing is stored at this path. It only gives the lock and the temporary folder their names.
    entry = stored.download_path(ctx, state.key_of(environment.python))
    with store.temporary_folder(ctx, entry, "an environment's wheels") as temporary:
        for serving_index, requirements in requirements_by_index.items():
            folder = wheelhouse(ctx, serving_index).relative_to(wheelhouse(ctx))
            releases = pypi_resolver.releases(ctx, requirements, flags, temporary, serving_index)
            for release in releases:
                best_file = release.files[0]
                name = best_file.name
                digest = download_file(ctx, best_file)
                if not name.endswith(".whl"):
                    name, digest = _build_sdist(ctx, environment, name, digest, temporary)
                digests[str(folder / name)] = digest
    return digests


def _requirements_by_index(
    environment: Environment, framework_index: str | None
) -> dict[str | None, list[str]]:
    """Return `NAME==VERSION` for each installed package, grouped by the index that serves it.

    The key None stands for the user's default index.
    """
    requirements: dict[str | None, list[str]] = {}
    own_site_dirs = environment.site_dirs[:1]  # The others belong to a layer's base.
    for name, package in packages.installed(own_site_dirs).items():
        # Installers write this file for a package that came from no index (PEP 610).
        direct_url = package.record / "direct_url.json"
        if not direct_url.exists():
            index = framework_index if packages.framework_of(name) else None
            requirements.setdefault(index, []).append(f"{name}=={package.version}")
        elif '"file:' not in direct_url.read_text():  # A local path works offline, so skip it.
            raise ToolchainError(
                f"{name} is required by URL, and a bundle cannot stand in for a URL",
                hint="require it by name and version, or by a path in the project",
            )
    return requirements


def _build_sdist(
    ctx: Context, environment: Environment, sdist_name: str, sdist_digest: str, temporary: Path
) -> tuple[str, str]:
    """Build a wheel from a downloaded sdist, since an offline machine lacks its build requirements.

    The wheel is put in the store's downloads. Return `(wheel_name, sha256)`.
    """
    sdist = temporary / addresses.file_name(sdist_name)
    sdist.hardlink_to(stored.download_path(ctx, sdist_digest))
    out = temporary / sdist_digest
    args = ["build", "--wheel", f"--python={environment.python}", f"--out-dir={out}", str(sdist)]
    run_uv(ctx, args, what=f"building {sdist_name}")
    (wheel,) = out.glob("*.whl")
    digest = sha256(wheel)
    store.publish_file(wheel, stored.download_path(ctx, digest))
    return wheel.name, digest
