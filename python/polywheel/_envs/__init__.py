"""Python interpreters, and the virtual environments that uv makes for them.

`interpreters` finds a Python, and `environments` keeps an environment in the store for each set
of requirements. To make one, `venvs` creates the folder and `installing` adds the packages. Both
call `uv.run_uv`, which gets the user's pip settings from `pip_settings`.

A *layer* is an environment that also sees the packages of another, its *base*, and never writes
there. So a build can add packages to a vendor's container, and tests can add this run's wheels
to a shared environment.
"""
