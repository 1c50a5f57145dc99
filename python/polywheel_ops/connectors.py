"""Key-value stores for cache blocks. Each is an optional feature of the build."""

import math
from importlib import import_module
from types import ModuleType
from typing import TypeVar

__all__ = ["Connector", "MooncakeConnector", "RedisConnector"]

_Self = TypeVar("_Self", bound="Connector")


class Connector:
    """One connection. Calls release the GIL, take turns, and raise OSError when the store fails."""

    def __init__(self, feature: str, *settings: str | int) -> None:
        self._module: ModuleType = import_module(f"polywheel_ops._{feature}")
        self._handle: object = self._module.connect(*settings)

    def put(self, key: str, value: bytes) -> None:
        self._module.put(self._open(), key, value)

    def get(self, key: str) -> bytes | None:
        """Return a key's value, or None when it has none."""
        value: bytes | None = self._module.get(self._open(), key)
        return value

    def exists(self, key: str) -> bool:
        return bool(self._module.exists(self._open(), key))

    def remove(self, key: str) -> bool:
        """Remove a key, and say whether it was there."""
        return bool(self._module.remove(self._open(), key))

    def close(self) -> None:
        """Disconnect, as soon as the calls that other threads have begun are done."""
        self._handle = None

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _open(self) -> object:
        handle = self._handle
        if handle is None:
            raise ValueError("the connector is closed")
        return handle


class RedisConnector(Connector):
    """`put` replaces a value. After a failure, the next call connects again."""

    def __init__(self, host: str, port: int, timeout: float = 5.0) -> None:
        if not 0 < port < 65536:
            raise ValueError(f"port must be from 1 to 65535, not {port}")
        if not 0 < timeout < math.inf:
            raise ValueError(f"timeout must be a positive number of seconds, not {timeout}")
        super().__init__("redis", host, port, math.ceil(timeout * 1000))


class MooncakeConnector(Connector):
    """Mooncake's values do not change: remove a key before you put another value under it."""

    def __init__(
        self,
        local_hostname: str,
        metadata_server: str,
        master: str,
        *,
        protocol: str = "tcp",
        device_name: str = "",
        segment_size: int = 256 << 20,
        buffer_size: int = 64 << 20,
    ) -> None:
        if segment_size < 0 or buffer_size < 0:
            raise ValueError("segment_size and buffer_size cannot be negative")
        addresses = (local_hostname, metadata_server, protocol, device_name, master)
        super().__init__("mooncake", *addresses, segment_size, buffer_size)
