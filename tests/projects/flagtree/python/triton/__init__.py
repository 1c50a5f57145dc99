import ctypes

from triton import _native

_native.load()


def describe():
    function = ctypes.CDLL(_native.path("_C/compiler.so")).describe
    function.restype = ctypes.c_char_p
    return function().decode()
