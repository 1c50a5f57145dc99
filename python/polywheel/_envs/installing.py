"""Installs packages into an environment that polywheel made.

uv looks for installed packages in one folder only, so it cannot see a layer's base. During an
install, each package of the base therefore gets a *placeholder* in the layer: a `.dist-info` folder
with no code.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from packaging.version import InvalidVersion, Version

from polywheel._base import files
from polywheel._base.context import Context
from polywheel._envs import packages, venvs
from polywheel._envs.model import Environment, EnvironmentSpec
from polywheel._envs.uv import run_uv

_HINT = "check the requirements in pyproject.toml, and the index settings of pip and uv"
_LAYER_HINT = (
    'with framework = "installed" the framework is never replaced, so every requirement must '
    "accept the installed version"
)
_VERSION_LINE = re.compile(r"^Version: *(\S+)", re.MULTILINE)
# The lines of a package's metadata that declare an extra, or a requirement of one.
_EXTRA_LINE = re.compile(r"^(?:Provides-Extra:.*|Requires-Dist:.*\bextra *==.*)", re.MULTILINE)
# This file marks a placeholder. uv may replace one with a real `.dist-info` of the same name, which
# then lacks the mark and so is not removed.
_PLACEHOLDER_MARK = "PLACEHOLDER"


def install(ctx: Context, folder: Path, spec: EnvironmentSpec, base: Environment | None) -> None:
    """Install a spec's requirements into a new environment, which may be a layer over `base`."""
    if not spec.requirements:
        return
    site = venvs.site_folder(folder, spec.python)
    command = ["pip", "install", "--python", str(venvs.python_in(folder))]

    # The backend's index is only for the framework and its dependencies, so they get a separate
    # command. A layer skips this, because it uses its base's framework.
    frameworks = [item for item in spec.requirements if _framework_required(item)]
    if spec.index and frameworks and not base:
        what = f"installing {', '.join(frameworks)} from the backend's index"
        run_uv(ctx, [*command, "--", *frameworks], what=what, hint=_HINT, index=spec.index)

    with _placeholders_for_base(site, base):
        command += _framework_protection_flags(folder, spec, base)
        what = f"installing {', '.join(spec.requirements)}"
        hint = _LAYER_HINT if base else _HINT
        run_uv(ctx, [*command, "--", *spec.requirements], what=what, hint=hint)


def install_exactly(ctx: Context, environment: Environment, wheels: Sequence[Path]) -> None:
    """Install these wheel files, and nothing that they require."""
    command = ["pip", "install", "--no-index", "--no-deps"]
    # uv's cache could serve an older wheel of the same name.
    command += ["--no-cache", "--no-config", "--link-mode=copy", "--reinstall"]
    command += ["--python", str(environment.python)]
    for wheel in wheels:
        name = wheel.name.partition("-")[0]
        command.append(f"{name} @ {wheel.as_uri()}")
    run_uv(ctx, command, what=f"installing {', '.join(wheel.name for wheel in wheels)}")


def uninstall(ctx: Context, environment: Environment, names: Sequence[str]) -> None:
    """Remove distributions from an environment. A layer's base is left alone."""
    command = ["pip", "uninstall", "--python", str(environment.python), *names]
    run_uv(ctx, command, what=f"uninstalling {', '.join(names)}")


def _framework_required(requirement: str) -> str | None:
    """Return `torch` or `paddle` for a requirement that names a build of one."""
    return packages.framework_of(packages.name_of(requirement))


def _framework_protection_flags(
    folder: Path, spec: EnvironmentSpec, base: Environment | None
) -> list[str]:
    """Return uv flags that stop any requirement from replacing or duplicating the framework.

    The flags name a constraint file and an override file, which are written to `folder`.
    """
    site = venvs.site_folder(folder, spec.python)
    site_dirs = [site]
    if base:
        site_dirs += base.site_dirs
    installed_builds = [
        name for name in packages.installed(site_dirs) if packages.framework_of(name)
    ]
    unwanted = _rival_builds(installed_builds, spec.requirements)

    seen_by_uv = packages.versions([site])
    constraints = []
    for name in installed_builds:
        if name in seen_by_uv:
            constraints.append(f"{name}=={seen_by_uv[name]}")
        else:
            # The base has it and it got no placeholder, so uv would install it again.
            unwanted.add(name)
    # An override whose marker is never true drops every requirement of that name.
    overrides = [f"{name}; sys_platform == 'never'" for name in sorted(unwanted)]

    flags = []
    for option, lines in (("constraint", constraints), ("override", overrides)):
        if lines:
            path = folder / f"{option}.txt"
            files.write(path, "\n".join(lines))
            # uv splits these options' values at spaces, which a URL does not have.
            flags += [f"--{option}", path.as_uri()]
    return flags


def _rival_builds(installed_builds: Sequence[str], requirements: Sequence[str]) -> set[str]:
    """Return the distributions that would add a second build of a framework.

    For example, `paddlepaddle` is a rival of `paddlepaddle-xpu`. The build to keep is the installed
    one, or else the first that `requirements` names.
    """
    names = list(installed_builds)
    for requirement in requirements:
        name = packages.name_of(requirement)
        if name:
            names.append(name)

    builds = set()
    first_build: dict[str, str] = {}
    for name in names:
        framework = packages.framework_of(name)
        if framework:
            builds.add(name)
            first_build.setdefault(framework, name)
    if "paddle" in first_build:
        # Paddle's builds have different names but install the same files, so exclude the usual two.
        builds |= {"paddlepaddle", "paddlepaddle-gpu"}
    return builds - set(first_build.values())


@contextlib.contextmanager
def _placeholders_for_base(site: Path, base: Environment | None) -> Iterator[None]:
    """Write a placeholder for each package of the base, and remove them after the block."""
    placeholders = []
    if base:
        for package in packages.installed(base.site_dirs).values():
            placeholder = _write_placeholder(site, package)
            if placeholder:
                placeholders.append(placeholder)
    yield
    for placeholder in placeholders:
        if (placeholder / _PLACEHOLDER_MARK).exists():
            files.remove(placeholder)


def _write_placeholder(site: Path, package: packages.Installed) -> Path | None:
    """Write a placeholder for a package of the base. Return None if its version is invalid.

    The placeholder's RECORD lists none of the package's real files. So if uv installs another
    version, the base's copy is shadowed rather than deleted.
    """
    metadata = _metadata_headers(package.record)
    version_line = _VERSION_LINE.search(metadata)
    version_text = version_line[1] if version_line else package.version
    try:
        version = Version(version_text)
    except InvalidVersion:
        return None

    lines = ["Metadata-Version: 2.1", f"Name: {package.name}", f"Version: {version}"]
    # Only the extras' requirements are kept: vendors' images often hold packages that disagree
    # with their own metadata.
    lines += _EXTRA_LINE.findall(metadata)
    dist_info = site / f"{package.name.replace('-', '_')}-{version}.dist-info"
    files.write(dist_info / "METADATA", "\n".join(lines) + "\n")
    files.write(dist_info / _PLACEHOLDER_MARK, "")
    owned_files = ("METADATA", _PLACEHOLDER_MARK, "RECORD")
    # A line of RECORD is `path,hash,size`, and the last two may be empty.
    record_lines = [f"{dist_info.name}/{name},,\n" for name in owned_files]
    files.write(dist_info / "RECORD", "".join(record_lines))
    return dist_info


def _metadata_headers(record: Path) -> str:
    """Return the metadata in a `.dist-info` or `.egg-info`, without the long description."""
    # An `.egg-info` is either a folder with a PKG-INFO, or that file itself.
    for path in (record / "METADATA", record / "PKG-INFO", record):
        if path.is_file():
            return path.read_text(errors="replace").partition("\n\n")[0]
    return ""
