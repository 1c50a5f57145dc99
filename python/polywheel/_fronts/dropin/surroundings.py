"""The torch that a setup.py builds against, and the toolkit that goes with it."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from polywheel._backends.definitions import kind_of
from polywheel._backends.resolve import backend_query
from polywheel._base.context import Context
from polywheel._envs import environments
from polywheel._frameworks.model import Framework
from polywheel._frameworks.probe import probe
from polywheel._fronts.pip.isolation import copies_of, reaching
from polywheel._sdk.model import Search

TORCH = "torch"


@contextlib.contextmanager
def with_torch(ctx: Context) -> Iterator[tuple[Context, Framework | None]]:
    """torch may be absent: an sdist, metadata and a plain C extension need none."""
    copies = copies_of(ctx, TORCH)
    with reaching(ctx, copies) as ctx:
        present = copies.visible or copies.hidden
        yield ctx, probe(ctx, environments.running(ctx), TORCH) if present else None


def toolkit(ctx: Context, torch: Framework | None, backend: str) -> Search:
    request = backend_query(ctx, None, backend, torch, environments.running(ctx))
    return kind_of(backend).survey(request).searches[0]


def gpu_backend(torch: Framework | None) -> str:
    """torch calls both kinds of GPU `cuda`."""
    return "rocm" if torch and torch.flavour == "rocm" else "cuda"
