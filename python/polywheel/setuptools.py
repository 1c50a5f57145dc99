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

    with tempfile.TemporaryDirectory(prefix="polywheel-") as temporary_folder:
        with boundary() as ctx:
            # Imported inside the boundary, which first refuses a platform that cannot build.
            from polywheel._fronts.pip.distribution import setup_arguments

            ctx, project = open_project(ctx)
            arguments = setup_arguments(ctx, project, kwargs, temporary_folder)
        distribution: Distribution = setuptools.setup(**arguments)
    return distribution
