"""SHIM: use tools."""

from polywheel._plan.tools import configured_compiler, framework_of, wanted_toolchains

__all__ = ["configured_compiler", "framework_of", "wanted_toolchains"]
