from debuggable import _native

_native.load()
sum_of_zeros = _native.library("debuggable._C").sum_of_zeros
