"""Runs a snippet beside a framework, in a process of its own."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from polywheel._base import process
from polywheel._base.context import Context
from polywheel._base.errors import CommandError
from polywheel._envs import venvs
from polywheel._envs.model import Environment

_MARK = "polywheel-answer:"
# -I hides the folders that pip's isolation adds, so they are put back by name.
_FRAME = """
import json, os, sys
folders, given = json.loads(sys.argv[1])
first = next((n for n, entry in enumerate(sys.path) if entry.endswith("-packages")), len(sys.path))
sys.path[first:first] = folders
{code}
print("\\n{mark}" + json.dumps(answer), flush=True)
os._exit(0)
"""


def ask(
    ctx: Context,
    environment: Environment,
    code: str,
    given: object = None,
    *,
    what: str,
    hint: str,
    env: Mapping[str, str] | None = None,
) -> Any:
    """Return the `answer` that the code leaves. It can read `given`."""
    arguments = json.dumps([list(map(str, environment.site_dirs)), given])
    # The environment may be the user's, where nothing is written, bytecode included.
    prefix = f"pycache_prefix={venvs.bytecode_folder(ctx)}"
    script = _FRAME.format(code=code, mark=_MARK)
    argv = [str(environment.python), "-I", "-X", prefix, "-c", script, arguments]
    output = process.capture(ctx, argv, env=env, what=what, hint=hint).output
    # Frameworks and vendors' plugins print banners of their own.
    answers = [line for line in output.splitlines() if line.startswith(_MARK)]
    if not answers:
        raise CommandError(f"{what} gave no answer", details=output.splitlines()[-20:], hint=hint)
    return json.loads(answers[-1].removeprefix(_MARK))
