"""Derives from a graph each compile and link: its command, its cache key and its output."""

from polywheel._compile.drivers.clang import OMP_HEADER as OMP_HEADER  # SHIM
