"""Counts a backend's devices."""

from polywheel._backends.resolve import count_devices

count = count_devices  # SHIM: use resolve.count_devices
