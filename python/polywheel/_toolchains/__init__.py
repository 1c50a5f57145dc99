"""The store of downloaded toolchains, its catalog and its lock."""
