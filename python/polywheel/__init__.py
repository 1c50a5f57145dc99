"""One source tree in, tested wheels for every accelerator out.

The public modules are `polywheel.nox`, `polywheel.tasks`, `polywheel.setuptools` and
`polywheel.cpp_extension`. Every name that starts with an underscore is private.
"""

__version__ = "0.1.0"
