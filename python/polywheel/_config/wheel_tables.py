"""The keys that shape wheels."""

from typing import Any, Literal

from polywheel._config.declared_tables import ShippingSettings
from polywheel._config.table import Strings


class WheelSettings(ShippingSettings, frozen=True, kw_only=True):
    package: Strings = ()
    """Import packages to ship, with their data and dotfiles. The first gets `_native.py`."""
    exclude: Strings = ()
    """Patterns of files to leave out of the packages."""
    name: str | None = None
    """The base name of the wheels. The default is `project.name`."""
    metadata: dict[str, Any] = {}
    """Keys of `[project]` to use for the wheels when `name` differs from `project.name`."""
    layout: Literal["single", "split"] = "single"
    """One wheel per target, or a front wheel with a wheel per backend and per arch."""
    files: dict[str, str] = {}
    """Extra files, as a path in the wheel and its source: a file, a folder or a pattern."""
    device_files_dir: str = "{arch}"
    """Where `device-files` go, within the backend's folder in the package."""
    local_version: bool = True
    """Tell `single` wheels apart by a local version, such as `+cu130.torch2.13`."""
    pin_framework: bool = True
    """Require the release of the framework that the wheel was built against."""
    platform_tag: str | None = None
    """Replaces the audited platform tag. `POLYWHEEL_PLATFORM_TAG` wins over it."""
