from padded import _native

_native.load()
