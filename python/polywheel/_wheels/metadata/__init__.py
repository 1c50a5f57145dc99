"""Resolves the `[project]` table, and writes `.dist-info` files from it."""
