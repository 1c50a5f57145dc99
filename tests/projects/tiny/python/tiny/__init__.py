from tiny import _native

_native.load()
