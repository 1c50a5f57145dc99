"""invoke tasks. A project's tasks.py is one line: `from polywheel.tasks import ns`."""

from polywheel._fronts.cli.collection import ns

__all__ = ["ns"]
