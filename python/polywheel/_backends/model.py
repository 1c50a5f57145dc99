"""A backend and a feature, once their SDKs are found."""

from __future__ import annotations

from pathlib import Path

from msgspec import Struct, field

from polywheel._base.flags import Flags
from polywheel._compile.model import DeviceCompiler
from polywheel._config.backend_tables import DevicesTable


class Arch(Struct, frozen=True):
    name: str
    """As the loader, folders and `{arch}` spell it: `sm_90a`, `gfx942`, `x86-64-v3`."""
    tag: str
    """As a wheel's name spells it: `sm90a`."""
    spellings: tuple[str, ...]
    """As POLYWHEEL_ARCHS spells it: `9.0a`, `8.0+PTX`, or `gfx942:xnack+` and `gfx942`."""
    variables: dict[str, str] = field(default_factory=dict)
    """For a plugin run that builds this arch alone."""


class Backend(Struct, frozen=True):
    name: str
    device: str
    """The device's name, as the framework knows it."""
    local_label: str
    """In a `single` wheel's local version: `cpu`, `cu130`, `xpu.host`."""
    wheel_suffix: str
    """In a `split` wheel's name: `cpu`, `cuda13`, `xpu-host`."""
    identity: str
    """Changes whenever the SDK does."""
    archs: tuple[Arch, ...] = ()
    archs_named: bool = False
    """The user asked for them, by the flag, a variable or the file."""
    host_only: bool = False
    """There is no SDK, and the plugin's host path stands in for it."""
    needs_device: bool = False
    flags: Flags = field(default_factory=Flags)
    """For every extension, and for the link of the plugin's archives."""
    device_compiler: DeviceCompiler | None = None
    variables: dict[str, str] = field(default_factory=dict)
    """For the plugin script and the compile."""
    bundled: tuple[Path, ...] = ()
    """Libraries that ship in the wheel."""
    outside: tuple[str, ...] = ()
    """Patterns of SONAMEs that are deliberately not shipped: drivers and runtimes."""
    runtime_dirs: tuple[Path, ...] = ()
    """Where those lie on this machine, for tests and `develop`."""
    requires: tuple[str, ...] = ()
    origins: dict[str, str] = field(default_factory=dict)
    """For `plan`: each choice, with its value and where that came from."""
    notes: tuple[str, ...] = ()
    """What a build must say plainly."""
    devices: DevicesTable | None = None


class Feature(Struct, frozen=True):
    name: str
    enabled: bool
    reason: str
    remedy: str
    """How to build with it."""
    identity: str = ""
    flags: Flags = field(default_factory=Flags)
    bundled: tuple[Path, ...] = ()
    outside: tuple[str, ...] = ()
    runtime_dirs: tuple[Path, ...] = ()
