"""Toolchains: what a build needs and the machine may lack, such as an LLVM or a vendor's SDK.

A toolchain passes through these modules, in this order:

1. `catalog` merges the project's tables with the built-in ones into a `ToolchainSpec`.
2. `fetch` looks for the user's own copy (`user_supplied`), and then in the store (`stored`).
3. `lock` says which exact files the spec is pinned to.
4. `install` puts a missing toolchain in the store, through one of the `sources`. They use
   `download` and `unpack`.
5. `exports` and `symlinks` hand the resulting `Toolchain` to the build.

A build with no change skips step 4, and imports none of its modules. `bundle` and `wheelhouse`
pack downloads for offline machines, and `cache` supports the `cache.*` tasks.
"""
