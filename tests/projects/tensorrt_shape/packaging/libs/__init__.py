"""The shared library of ##MODULE## ##VERSION##."""
