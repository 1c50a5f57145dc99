"""The operating system and processor that something is built for, or runs on."""

from __future__ import annotations

import platform
from typing import NamedTuple


class Platform(NamedTuple):
    """An operating system on a kind of processor."""

    system: str
    """In lower case: `linux`."""
    machine: str
    """As `uname -m` spells it: `x86_64` or `aarch64`."""

    @property
    def name(self) -> str:
        """The spelling of the config and the lock, such as `linux-x86_64`."""
        return f"{self.system}-{self.machine}"

    @property
    def multiarch(self) -> str:
        """Debian's name for the folders of this platform's headers and libraries."""
        return f"{self.machine}-{self.system}-gnu"


def detect_host() -> Platform:
    """Ask this machine. Only `Context` calls this; other code is handed a platform."""
    return Platform(platform.system().lower(), platform.machine())
