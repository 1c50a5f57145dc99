"""Runs a module of Python's, and lists each variable that polywheel looks up meanwhile.

Usage: python trace_variables.py LOG MODULE [ARGUMENT...]
"""

import atexit
import runpy
import sys

from polywheel._base.context import Context

LOOKED_UP = set()


class TracedVariables(dict):
    """Notes lookups by name. Copying all variables for a subprocess is not a lookup."""

    def get(self, name, default=None):
        LOOKED_UP.add(name)
        return super().get(name, default)

    def __getitem__(self, name):
        LOOKED_UP.add(name)
        return super().__getitem__(name)

    def __contains__(self, name):
        LOOKED_UP.add(name)
        return super().__contains__(name)


def main(log, module, *arguments):
    plain_init = Context.__init__

    def traced_init(self, *args, **kwargs):
        plain_init(self, *args, **kwargs)
        object.__setattr__(self, "env", TracedVariables(self.env))  # A Context is frozen.

    def write_log():
        with open(log, "a", encoding="utf-8") as file:
            print(*LOOKED_UP, sep="\n", file=file)

    Context.__init__ = traced_init
    atexit.register(write_log)
    sys.argv = [module, *arguments]
    sys.path[0] = ""  # As with `python -m`.
    runpy.run_module(module, run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
