"""Derives from a graph each compile and link: its command, its cache key and its output."""
