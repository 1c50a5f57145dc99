"""The context of one run: its environment variables, its reporter and its host platform.

A front makes the context and passes it down, so the library never reads `os.environ`.
"""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from polywheel._base.errors import ConfigError
from polywheel._base.events import Reporter
from polywheel._base.platforms import Platform, detect_host

_ON = ("1", "true", "on", "yes")
_OFF = ("0", "false", "off", "no")


# A dataclass, not a msgspec Struct, so that a task can still report that msgspec is missing.
@dataclass(frozen=True)
class Context:
    """The caller's variables, where events go, and the log of the running step."""

    env: Mapping[str, str]
    report: Reporter = field(default_factory=Reporter)
    log: Path | None = None
    host: Platform = field(default_factory=detect_host)
    """The machine that polywheel runs on. What a build is *for* is its target's platform."""

    def changed(self, **fields: Any) -> Context:
        """Return a copy with these fields replaced."""
        return replace(self, **fields)

    def with_env(self, variables: Mapping[str, str]) -> Context:
        """Return a copy in which these variables are set too."""
        return replace(self, env={**self.env, **variables})

    def value(self, name: str) -> str | None:
        """Return a variable without its surrounding spaces, or None if it is unset or empty."""
        return self.env.get(name, "").strip() or None

    def switch(self, name: str) -> bool | None:
        """Return an on/off variable, or None when it is unset."""
        text = self.value(name)
        if text is None:
            return None
        if text.lower() not in _ON + _OFF:
            raise ConfigError(
                f"{name}={text} is neither on nor off",
                hint=f"use one of {'/'.join(_ON)} or {'/'.join(_OFF)}",
            )
        return text.lower() in _ON

    def count(self, name: str) -> int | None:
        """Return a variable as a positive whole number, or None if it is unset."""
        text = self.value(name)
        if text is None:
            return None
        return positive_number(text, name)

    def path(self, name: str) -> Path | None:
        """Return a variable as an absolute path, with `~` expanded."""
        text = self.value(name)
        if text is None:
            return None
        return self.expand(text)

    def paths(self, name: str) -> list[Path]:
        """Return a variable that lists paths, with `;` or `:` between them."""
        items = re.split("[;:]", self.value(name) or "")
        return [self.expand(item.strip()) for item in items if item.strip()]

    def expand(self, text: str, base: Path | None = None) -> Path:
        """Return an absolute path, with `~` expanded.

        A relative path starts at `base`, or at the current folder if there is no `base`.
        """
        # `expanduser` reads the process's HOME, which may not be this context's.
        home = self.value("HOME")
        if home and (text == "~" or text.startswith("~/")):
            text = home + text[1:]
        path = os.path.join(base or "", os.path.expanduser(text))
        return Path(os.path.abspath(path))

    def which(self, program: str) -> Path | None:
        """Return the absolute path of a program on this context's PATH."""
        path = shutil.which(program, path=self.env.get("PATH", os.defpath))
        if path is None:
            return None
        return Path(os.path.abspath(path))

    @property
    def store(self) -> Path:
        """The user's folder for downloads, environments and precompiled headers."""
        cache = self.path("XDG_CACHE_HOME") or self.expand("~/.cache")
        return self.path("POLYWHEEL_CACHE_DIR") or cache / "polywheel"

    @property
    def offline(self) -> bool:
        """Whether the user has forbidden downloads."""
        return bool(self.switch("POLYWHEEL_OFFLINE"))

    @property
    def in_ci(self) -> bool:
        """Whether a CI service started this run."""
        # `switch` would reject CI=woodpecker, and some services do set CI to their own name.
        return (self.value("CI") or "0").lower() not in _OFF


def positive_number(text: str, origin: str) -> int:
    """Parse a whole number above zero. `origin` is the flag or variable that gave the text."""
    if not re.fullmatch(r"[0-9]{1,9}", text) or int(text) == 0:
        raise ConfigError(
            f"{origin} is {text!r}, which is not a positive whole number",
            hint="give a number such as 4, or leave it out",
        )
    return int(text)
