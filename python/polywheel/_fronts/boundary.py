"""Where the library meets the user: builds the context, and turns errors into an exit."""

from __future__ import annotations

import contextlib
import errno
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from polywheel._base import interrupts
from polywheel._base.context import Context
from polywheel._base.errors import PolywheelError
from polywheel._fronts.console import Console

if TYPE_CHECKING:
    from polywheel._config.model import Project

INTERRUPTED = 130
_READER_LEFT = 141

_WRITABLE = "check its owner and mode; a build writes to build/, dist/ and POLYWHEEL_CACHE_DIR"
_SPACE = "free some space (`polywheel cache.prune` shrinks the store) and run again"
_REMEDIES = {
    **dict.fromkeys((errno.ENOSPC, errno.EDQUOT, errno.EFBIG), _SPACE),
    **dict.fromkeys((errno.EACCES, errno.EPERM, errno.EROFS), _WRITABLE),
}


@contextlib.contextmanager
def boundary(verbose: bool = False) -> Iterator[Context]:
    ctx = Context(dict(os.environ))
    terminal = sys.stderr.isatty() and ctx.value("TERM") != "dumb"
    console = Console(
        verbose=verbose,
        live=terminal and not ctx.in_ci and not verbose,
        colour=terminal and not ctx.value("NO_COLOR"),
    )
    try:
        if not sys.platform.startswith("linux"):
            raise PolywheelError(f"building is not supported on {sys.platform}: use Linux")
        with interrupts.never_dropped():
            yield ctx.changed(report=console)
    except PolywheelError as error:
        console.error(str(error))
        raise SystemExit(1) from None
    except ModuleNotFoundError as error:
        if (error.name or "polywheel").startswith("polywheel"):
            raise
        console.error(f"{error.name} is not installed: {_how_to_install()}")
        raise SystemExit(1) from None
    except BrokenPipeError:  # As in `polywheel plan | head`: the reader has all that it wants.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise SystemExit(_READER_LEFT) from None
    except OSError as error:
        remedy = _REMEDIES.get(error.errno or 0, "check that path and run again")
        place = f"{error.filename}: " if error.filename else ""
        console.error(f"{place}{error.strerror or error}\nhint: {remedy}")
        raise SystemExit(1) from None
    except UnicodeEncodeError as error:
        at = error.start
        shown = ascii(error.object[max(0, at - 80) : at + 40])
        console.error(f"{shown} is not valid UTF-8\nhint: rename the file, or mend the setting")
        raise SystemExit(1) from None
    except KeyboardInterrupt:
        console.error("interrupted; the next run goes on from here")
        raise SystemExit(INTERRUPTED) from None
    finally:
        console.end_bars()


def _how_to_install() -> str:
    import shlex

    checkout = Path(__file__).parents[3]
    if not (checkout / "setup.py").exists():
        return "install polywheel again from where you got it, with its dependencies"
    return f"run `{shlex.join([sys.executable, '-m', 'pip', 'install', str(checkout)])}`"


def open_project(ctx: Context, start: Path | None = None) -> tuple[Context, Project]:
    """Load the project around the current folder, and apply its names for variables."""
    from polywheel._config.load import load_project, with_aliases

    project = load_project(ctx, start or Path.cwd())
    return with_aliases(ctx, project), project


def optional_project(ctx: Context) -> tuple[Context, Project | None]:
    from polywheel._config.load import find_root

    return open_project(ctx) if find_root(Path.cwd()) else (ctx, None)
