"""What a project's setup.py calls, so that pip, uv and `python -m build` can build it."""

from __future__ import annotations

import tempfile
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from setuptools import Distribution

__all__ = ["setup"]


def setup(**kwargs: Any) -> Distribution:
    """Call `setuptools.setup` with these arguments, and build what `[tool.polywheel]` describes."""
    import setuptools

    from polywheel._fronts.boundary import boundary, open_project

    with tempfile.TemporaryDirectory(prefix="polywheel-") as scratch:
        with boundary() as ctx:
            from polywheel._fronts.pip.distribution import arguments

            merged = arguments(*open_project(ctx), kwargs, scratch)
        distribution: Distribution = setuptools.setup(**merged)
    return distribution
