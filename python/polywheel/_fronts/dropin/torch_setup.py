"""Finds the torch that a setup.py builds against, and the GPU toolkit that goes with it."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from polywheel._backends.definitions import backend_module
from polywheel._backends.resolve import backend_query
from polywheel._backends.sdk.model import PartSearch
from polywheel._base.context import Context
from polywheel._envs import environments
from polywheel._frameworks.model import Framework
from polywheel._frameworks.probe import probe
from polywheel._fronts.isolation import find_installations, with_hidden_packages

TORCH = "torch"


@contextlib.contextmanager
def find_torch(ctx: Context) -> Iterator[tuple[Context, Framework | None]]:
    """Yield a context that reaches the user's torch, even past pip's isolation, and that torch.

    torch may be absent, since an sdist, metadata and a plain C extension need none.
    """
    installations = find_installations(ctx, TORCH)
    with with_hidden_packages(ctx, installations) as ctx:
        torch = None
        if installations.visible or installations.hidden:
            torch = probe(ctx, environments.running(ctx), TORCH)
        yield ctx, torch


def toolkit(ctx: Context, torch: Framework | None, backend: str) -> PartSearch:
    """Look for the toolkit of `cuda` or `rocm` as a build would, but fetch nothing."""
    # A setup.py builds for the machine that it runs on.
    query = backend_query(
        ctx,
        project=None,
        name=backend,
        platform=ctx.host,
        framework=torch,
        environment=environments.running(ctx),
    )
    # The toolkit is the first part of both backends.
    return backend_module(backend).find_sdk(query).searches[0]


def gpu_backend(torch: Framework | None) -> str:
    """Return the backend behind what this torch calls `cuda`, which may be AMD's GPUs."""
    if torch and torch.flavour == "rocm":
        return "rocm"
    return "cuda"
