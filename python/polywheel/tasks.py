"""invoke tasks. A project's tasks.py is one line: `from polywheel.tasks import ns`."""

from invoke.collection import Collection

from polywheel._fronts import step_tasks as _steps

__all__ = ["ns"]

ns = Collection(*_steps.TASKS)
