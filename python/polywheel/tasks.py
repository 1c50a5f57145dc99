"""invoke tasks. A project's tasks.py is one line: `from polywheel.tasks import ns`."""

from polywheel._fronts.collection import ns

__all__ = ["ns"]
