"""Runs the stale jobs: how many at once, in which order, and behind which compiler cache."""
