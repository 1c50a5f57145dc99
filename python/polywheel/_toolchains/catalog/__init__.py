"""The toolchains that polywheel knows by name. Each TOML file in this folder adds some.

`select` chooses the tables that apply to a backend, from the catalog and the project, and
`layers` merges them into a `ToolchainSpec`. Neither looks at the store or the network.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping
from pathlib import Path

import msgspec

from polywheel._config.load import read_toml
from polywheel._config.toolchain_tables import ToolchainTable


@functools.cache
def entries() -> Mapping[str, ToolchainTable]:
    """Return the catalog's tables by name."""
    tables: dict[str, ToolchainTable] = {}
    for path in sorted(Path(__file__).parent.glob("*.toml")):
        # Every build reads these files, so skip the slow, lenient decoder used for user config.
        tables |= msgspec.convert(read_toml(path), dict[str, ToolchainTable])
    return tables
