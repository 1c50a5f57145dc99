from plugged import _native

_native.load()
