"""Finds the parts of an SDK on this machine.

A *part* is a set of programs, headers and libraries that are installed together, such as a CUDA
toolkit or the library behind an optional feature. A `PartTable` describes a part, and a *place* is
a set of folders that may hold it. `places` lists the candidates, `search` picks one, and `usage`
turns the result into flags, variables and libraries.
"""
