from kvcache import _native

_native.load()
