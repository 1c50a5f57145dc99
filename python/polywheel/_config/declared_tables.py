"""The keys of the audit, and the tables that declare wheels by hand."""

from typing import Any, Literal

from polywheel._config.table import Strings, Table


class DeclaredFiles(Table, frozen=True, kw_only=True):
    source: str
    """A file, folder or pattern. It must match something."""
    to: str = ""
    """The folder in the wheel. For one file, its new name, unless this ends with `/`."""
    template: bool = False
    """Fill in `##NAME##` in these files' contents and paths."""
    exclude: Strings = ()
    """Patterns to leave out, relative to the source."""
    when: Strings = ()
    """Conditions that must all hold: `NAME`, `!NAME`, `NAME=value` or `NAME!=value`."""


class DeclaredWheel(Table, frozen=True, kw_only=True):
    name: str | None = None
    """The distribution's name, with placeholders. The default is the table's key."""
    version: str | None = None
    """Its version, with placeholders. The default is the project's."""
    axes: dict[str, Strings] = {}
    """Placeholders with several values. There is a wheel for each combination."""
    python: Strings = ()
    """Python versions, a wheel for each, all packed by one interpreter."""
    abi: Literal["none", "cpython", "abi3"] | None = None
    """The default is `cpython` with `python` or `extensions`, and `none` otherwise."""
    values: dict[str, str] = {}
    """Placeholders with one value."""
    options: dict[str, bool] = {}
    """Switches with their defaults. A variable of the same name overrides each."""
    when: Strings = ()
    """Conditions that must all hold for the wheel to be made."""
    backends: Strings = ()
    """The backends that make it. Empty means all."""
    files: tuple[DeclaredFiles, ...] = ()
    """What it holds."""
    extensions: Strings = ()
    """Compiled extensions to ship at their dotted paths."""
    run_paths: Strings = ()
    """`$ORIGIN` entries to add to its libraries' run paths."""
    requires: Strings = ()
    """Its requirements."""
    pins: Strings = ()
    """Other declared wheels, by distribution name, which it requires at their exact versions."""
    metadata: dict[str, Any] = {}
    """Keys of `[project]` for this wheel, such as `description` or `scripts`."""
    folder: str = ""
    """The subfolder of `dist/` to write it to."""
    platform: str | None = None
    """A platform tag, such as `win_amd64`, in place of the audited one."""


class ShippingSettings(Table, frozen=True, kw_only=True):
    manylinux: str | None = None
    """The newest glibc that the wheels may need, such as `2_28`."""
    size_budget: str | None = None
    """The most that one wheel may weigh, such as `100 MB`."""
    outside: Strings = ()
    """Patterns of libraries that the wheels need and deliberately do not ship."""
    allow_build_paths: Strings = ()
    """Patterns of files in the wheels that may hold a path of the build machine."""
    wheels: dict[str, DeclaredWheel] = {}
    """Wheels packed from templates and from what the build produced."""
