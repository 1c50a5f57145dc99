"""Python interpreters, and the virtual environments that uv makes for them.

`interpreters` finds a Python, and `environments` keeps an environment in the store for each set
of requirements. To make one, it has `venvs` create the folder and `installing` fill it. Both run
uv through `uv`, which gets the user's pip settings from `pip_settings`.

A *layer* is an environment that also sees the packages of another, its *base*, and never writes
there. So a build can add packages to a vendor's container, and tests can add this run's wheels
to a shared environment.
"""
