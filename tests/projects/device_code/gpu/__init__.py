from gpu import _native

_native.load()
