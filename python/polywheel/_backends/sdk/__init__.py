"""Finds the parts of an SDK on this machine.

A *part* is a set of programs, headers and libraries that are installed together, such as a CUDA
toolkit or the library behind an optional feature. A `PartTable` describes one. `places` lists
where it may be, `search` picks one of those places, and `usage` says what a build takes from it.
"""
