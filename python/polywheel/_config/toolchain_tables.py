"""The table that describes a toolchain."""

from polywheel._config.table import Strings, Table


class ToolchainTable(Table, frozen=True, kw_only=True):
    url: str | None = None
    """An archive or a single file to download."""
    backends: Strings = ()
    """The backends that use it. Empty means all."""
    env: dict[str, str] = {}
    """Variables that it exports. `{root}` stands for its folder."""
