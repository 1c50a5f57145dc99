"""Lists the files that a target ships, and prepares its binaries and its loader, `_native.py`."""
