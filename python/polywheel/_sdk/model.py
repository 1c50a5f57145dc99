"""Where a part of an SDK was looked for, and what came of it."""

from __future__ import annotations

from pathlib import Path

from msgspec import Struct

from polywheel._config.backend_tables import PartTable


class Place(Struct, frozen=True):
    """One candidate for a part."""

    origin: str
    """In the user's words: `XRE_PATH`, `PATH`, `pkg-config`."""
    root: Path | None
    include_dirs: tuple[Path, ...]
    library_dirs: tuple[Path, ...]
    explicit: bool = False
    """The user named it, so it is an error if it will not do."""
    shared: bool = False
    """Its folders hold other things too, so they are searched after every other part's."""
    version: str = ""

    def __str__(self) -> str:
        if self.root is None:
            return self.origin
        return f"{self.origin}={self.root}" if self.explicit else f"{self.root} ({self.origin})"


class Found(Struct, frozen=True):
    """A place that holds the whole part."""

    place: Place
    include_dirs: tuple[Path, ...]
    """Those that exist, beginning with the one that holds the first header."""
    library_dirs: tuple[Path, ...]
    programs: tuple[Path, ...]
    headers: tuple[Path, ...]
    libraries: tuple[Path, ...]
    version: str = ""

    @property
    def root(self) -> Path:
        return self.place.root or next(iter(self.include_dirs + self.library_dirs), Path("/"))


class Loss(Struct, frozen=True):
    """A place that was passed over."""

    place: Place
    why: str
    """Reads on from the place: `has no so/libxpucuda.so`."""
    usable: bool = False

    def __str__(self) -> str:
        return f"{self.place} {self.why}"


class Search(Struct, frozen=True):
    name: str
    part: PartTable
    found: Found | None
    losses: tuple[Loss, ...]

    @property
    def refused(self) -> Loss | None:
        """The place that the user named, if it will not do."""
        if self.found:
            return None
        return next((loss for loss in self.losses if loss.place.explicit), None)

    @property
    def missing(self) -> bool:
        """The build cannot go on without it."""
        return not self.found and (not self.part.optional or self.refused is not None)

    @property
    def problem(self) -> str:
        """Why nothing was found, on one line."""
        if self.refused:
            return str(self.refused)
        unset = [f"{name} is not set" for name in self.part.variable[:1]]
        return "; ".join([*unset, *map(str, self.losses)]) or "there is no place to look in"
