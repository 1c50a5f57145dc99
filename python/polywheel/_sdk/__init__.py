"""Finds the parts of an SDK on this machine."""
