from steady import _native

_native.load()
