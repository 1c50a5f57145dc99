"""Makes a toolkit's library folders fit to hand to a linker."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterable
from pathlib import Path

from polywheel._base import state
from polywheel._base.context import Context
from polywheel._sdk.places import SYSTEM_LIBRARY_DIRS

_LIBRARY = re.compile(r"(lib.+?\.(?:so|a))(\.\d+)*")
_COMPILERS_OWN = re.compile(r"lib(stdc\+\+|gcc_s|gomp|atomic|quadmath|[alt]san|ubsan)\.")


def linkable(ctx: Context, folders: Iterable[Path]) -> tuple[str, ...]:
    """Return each folder, or a folder of links in the store that stands for it.

    Wheels hold `libcudart.so.13` and no `libcudart.so`, so `-lcudart` would fail. A conda prefix
    holds its own libstdc++, which would make the wheel need a newer one than the system's.
    """
    return tuple(str(_view(ctx, path)) for path in folders if path not in SYSTEM_LIBRARY_DIRS)


def _view(ctx: Context, folder: Path) -> Path:
    names = sorted(os.listdir(folder), key=lambda name: (len(name), name))
    links: dict[str, str] = {}
    for name in names:
        if (match := _LIBRARY.fullmatch(name)) and not _COMPILERS_OWN.match(name):
            links.setdefault(match[1], name)
    if set(links) <= set(names) and not any(map(_COMPILERS_OWN.match, names)):
        return folder
    view = ctx.store / "facts" / f"links-{state.key_of(folder, links)}"
    view.mkdir(parents=True, exist_ok=True)
    for name in links.keys() - set(os.listdir(view)):
        with contextlib.suppress(FileExistsError):  # Another build made the same link.
            (view / name).symlink_to(folder / links[name])
    return view
