"""Code that is copied into users' wheels. It uses the standard library only.

The wheel step joins `devices`, `choice`, `compatibility` and `loader`, in that order, into one
`_native.py`. So they share one namespace, and each keeps its docstring and each import of a sibling
on a single line, which is what the joining removes.

This code runs whenever a user's package is imported, so modules that are slow to import, such as
`typing`, `ctypes` and `subprocess`, are imported only where they are needed.
"""
