"""The tables that describe backends and optional features."""

from typing import Literal

from polywheel._config.table import FlagsTable, Strings


class BackendTable(FlagsTable, frozen=True, kw_only=True):
    archs: Strings = ()
    """The archs to build for."""
    device_files: str | None = None
    """A folder whose content ships with an arch. `{arch}` stands for the arch's name."""
    framework: Strings | None = None
    """Replaces the project's `framework` for this backend."""
    index: str | None = None
    """The package index that serves this backend's build of the framework."""
    requires: Strings = ()
    """Run-time requirements of this backend's wheels."""
    build_requires: Strings = ()
    """Packages added to this backend's build environment."""
    without_sdk: Literal["fail", "host"] = "fail"
    """With no SDK at all, fail, or build the plugin's host path."""
    overlay: Strings = ()
    """Folders laid over the wheel's root, to add or replace Python modules."""
    files: dict[str, str] = {}
    """Extra files for this backend, as in the top-level `files`."""
    env: dict[str, str] = {}
    """Variables for the plugin script and the compile."""


class FeatureTable(FlagsTable, frozen=True, kw_only=True):
    headers: Strings = ()
    """Headers that must be found for the feature to be on."""
    bundle: bool = False
    """Ship the feature's libraries in the wheel."""
