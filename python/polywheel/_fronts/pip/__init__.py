"""The front that pip drives through setuptools."""
