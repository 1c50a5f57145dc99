"""The keys that shape wheels."""

from typing import Any, Literal

from polywheel._config.table import Strings, Table


class WheelSettings(Table, frozen=True, kw_only=True):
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
    """Extra files, as a path in the wheel and its source."""
