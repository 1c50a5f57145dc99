"""Turns a graph of sources and binaries into a ninja run."""
