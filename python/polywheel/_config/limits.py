"""Parses `manylinux` and `size-budget`, the limits that the audit of a wheel enforces."""

from __future__ import annotations

import re
from collections.abc import Iterator

from polywheel._base.errors import ConfigError
from polywheel._config.table import TOP
from polywheel._config.wheel_tables import ShippingSettings

# The glibc behind manylinux1, manylinux2010 and manylinux2014, whose names do not state one.
_LEGACY_GLIBC = {"1": (2, 5), "2010": (2, 12), "2014": (2, 17)}
_GLIBC = re.compile(
    r"""
    (?: manylinux_? )?
    (?: (?P<legacy> 1 | 2010 | 2014 ) | (?P<major> [0-9] ) [._] (?P<minor> [0-9]{1,3} ) )
    (?: _[a-z]\w* )?   # the machine, such as _x86_64
    """,
    re.VERBOSE,
)
# `100 MB`, `1.5GiB` or `20k`. The digits are limited so that the number stays a finite float.
_SIZE = re.compile(
    r"(?P<number>[0-9]{1,18}(?:\.[0-9]+)?) *(?:(?P<prefix>[kmg])(?P<binary>i?))?b?",
    re.IGNORECASE | re.ASCII,
)
# The power of 1000, or of 1024 for a unit such as `MiB`, that each prefix stands for.
_POWERS = {"": 0, "k": 1, "m": 2, "g": 3}


def glibc_of(text: str) -> tuple[int, int] | None:
    """Return the glibc version in `2_28`, `2.28`, `manylinux2014` or `manylinux_2_28_x86_64`."""
    match = _GLIBC.fullmatch(text.strip().lower())
    if match is None:
        return None
    if match["legacy"]:
        return _LEGACY_GLIBC[match["legacy"]]
    return int(match["major"]), int(match["minor"])


def parse_ceiling(text: str) -> tuple[int, int]:
    """Read the `manylinux` key, which is the newest glibc that a wheel may need."""
    ceiling = glibc_of(text)
    if ceiling is None:
        raise ConfigError(f"{text!r} names no glibc", hint='give one such as "2_28"')
    return ceiling


def parse_budget(text: str) -> int:
    """Read the `size-budget` key as a number of bytes."""
    match = _SIZE.fullmatch(text.strip())
    if match is None:
        raise ConfigError(
            f"{text!r} is not a size",
            hint='give a number and a unit, such as "100 MB" or "1.5 GiB"',
        )
    number, prefix, binary = match.groups(default="")
    base = 1024 if binary else 1000
    return int(float(number) * base ** _POWERS[prefix.lower()])


def limit_problems(settings: ShippingSettings) -> Iterator[str]:
    """Yield a line for each limit that cannot be read, so that it is reported before a build."""
    for key, text, parse in (
        ("manylinux", settings.manylinux, parse_ceiling),
        ("size-budget", settings.size_budget, parse_budget),
    ):
        if text is None:
            continue
        try:
            parse(text)  # Called only to see whether it raises.
        except ConfigError as error:
            yield f"{TOP}.{key}: {error.message}; {error.hint}"
