"""The `init` task."""

from __future__ import annotations

import shlex

from invoke.context import Context
from invoke.tasks import task

from polywheel._fronts.boundary import boundary


@task(
    auto_shortflags=False,
    help={
        "folder": "Where to write the project. No file is overwritten.",
        "name": "The project's name. The default is the folder's.",
        "source": "Where the project gets polywheel. The default is where this copy came from.",
    },
)
def init(_: Context, folder: str, name: str | None = None, source: str | None = None) -> None:
    """Start a small torch project that builds and passes its test."""
    with boundary() as ctx:
        from polywheel._fronts.init import origin, scaffold

        url = origin.given_url(ctx, source) if source else origin.own_url(ctx)
        scaffold.write_project(ctx, ctx.expand(folder), name, url)
        print(f"Wrote a project that gets polywheel from {url}. Build and test it with:")
        print(f"  cd {shlex.quote(folder)}\n  nox -s build-cpu")


TASKS = [init]
