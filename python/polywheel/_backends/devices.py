"""Counts a backend's devices."""

from __future__ import annotations

from polywheel._backends.definitions import kind_of
from polywheel._backends.model import Backend
from polywheel._base.context import Context
from polywheel._config.backend_tables import BackendTable


def count(ctx: Context, backend: Backend) -> int:
    """Return how many devices tests may use. A backend that needs none has none."""
    if not backend.needs_device:
        return 0
    return len(kind_of(backend.name).devices(ctx, BackendTable(devices=backend.devices)))
