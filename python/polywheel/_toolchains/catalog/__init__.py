"""The toolchains that polywheel knows by name. Each TOML file in this folder adds some."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from pathlib import Path

import msgspec

from polywheel._config.load import read_toml
from polywheel._config.toolchain_tables import ToolchainTable


@functools.cache
def entries() -> Mapping[str, ToolchainTable]:
    found: dict[str, ToolchainTable] = {}
    for path in sorted(Path(__file__).parent.glob("*.toml")):
        # Every build reads these files, and the lenient decoder is much slower.
        found |= msgspec.convert(read_toml(path), dict[str, ToolchainTable])
    return found
