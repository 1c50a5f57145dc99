"""A task whose first argument may be given bare or left out, which invoke cannot declare."""

from __future__ import annotations

import inspect
from typing import Any

from invoke.parser.argument import Argument
from invoke.parser.parser import ParseMachine
from invoke.tasks import Task


class _Optional(Argument):
    """invoke gives a word to a positional whose value is None, and fails if one is left so.

    This one is None only while the parser holds a word that is neither a flag nor a task.
    """

    @property
    def value(self) -> Any:
        return self._value if self._value is not None or _parser_holds_a_word() else ""

    @value.setter
    def value(self, text: str) -> None:
        self.set_value(text)


def _parser_holds_a_word() -> bool:
    frame = inspect.currentframe()
    while frame and frame.f_code is not ParseMachine.handle.__code__:
        frame = frame.f_back
    if frame is None:
        return False
    token = frame.f_locals["token"]
    return not token.startswith("-") and token not in frame.f_locals["self"].contexts


class OptionalPositionalTask(Task[Any]):
    """The body's first argument is an empty string when it is left out."""

    def get_arguments(self, ignore_unknown_help: bool | None = None) -> list[Argument]:
        first, *rest = super().get_arguments(ignore_unknown_help)
        return [_Optional(names=first.names, help=first.help, positional=True), *rest]
