"""Unpacks a download while it arrives.

`formats` reads the members of a tar or a zip. `destination` writes them, and refuses any that
would reach outside the folder.
"""
