"""Finds what each accelerator adds to a build: its SDK, archs, flags and compiler.

A vendor is described by data, in `vendors.toml`, in a package's entry point or in the project's
own table. Start reading at `resolve`, which turns that data into a `Backend`.
"""
