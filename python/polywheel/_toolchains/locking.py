# SHIM: the whole module.
from polywheel._toolchains.install import download_only as gathered

__all__ = ["gathered"]
