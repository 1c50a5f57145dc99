from levels import _native

_native.load()
