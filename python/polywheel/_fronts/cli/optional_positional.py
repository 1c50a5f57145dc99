"""A task whose first argument may be left out, as in `invoke fetch` and `invoke fetch NAME`.

invoke cannot declare such an argument. A positional with no default is required, and takes even a
flag or the next task's name as its value. One with a default is never given a word at all.

Only invoke's parser knows whether a word names another task, since a project's tasks.py may add
its own, and a collection cannot choose its parser. So this module wraps the parser's `handle`
method. The wrapper changes nothing for any task but an `OptionalPositionalTask`.
"""

from __future__ import annotations

from typing import Any

from invoke.parser.argument import Argument
from invoke.parser.parser import ParseMachine
from invoke.tasks import Task


class OptionalPositionalTask(Task[Any]):
    """A task whose first argument is an empty string when it is left out."""

    def get_arguments(self, ignore_unknown_help: bool | None = None) -> list[Argument]:
        """Return the usual arguments, with the first made an optional positional."""
        first, *rest = super().get_arguments(ignore_unknown_help)
        name = _OptionalPositional(names=first.names, help=first.help, positional=True, default="")
        return [name, *rest]


class _OptionalPositional(Argument):
    """Marks the arguments that `_handle_token` fills."""


def _argument_for(parser: ParseMachine, token: str) -> Argument | None:
    """Return the current task's optional positional, if this token is its value."""
    if parser.context is None or parser.waiting_for_flag_value:
        return None
    if token.startswith("-") or token in parser.contexts:  # A flag, or the next task.
        return None
    for argument in parser.context.positional_args:
        if isinstance(argument, _OptionalPositional) and not argument.got_value:
            return argument
    return None


def _handle_token(parser: ParseMachine, token: str) -> None:
    """Give a token to an optional positional, or else to invoke."""
    argument = _argument_for(parser, token)
    if argument is None:
        _invoke_handle_token(parser, token)
    else:
        argument.value = token


_invoke_handle_token = ParseMachine.handle
ParseMachine.handle = _handle_token  # type: ignore[method-assign, assignment]
