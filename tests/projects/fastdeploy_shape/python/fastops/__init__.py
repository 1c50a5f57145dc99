from fastops import _native

_native.load()
