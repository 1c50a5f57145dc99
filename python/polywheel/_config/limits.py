"""Reads the limits that the audit enforces, as people write them."""

from __future__ import annotations

import re
from collections.abc import Iterator

from polywheel._base.errors import ConfigError
from polywheel._config.declared_tables import ShippingSettings

_OLD_NAMES = {"1": (2, 5), "2010": (2, 12), "2014": (2, 17)}
_SIZE = re.compile(r"([0-9]{1,18}(?:\.[0-9]+)?) *(?:([kmg])(i?))?b?", re.IGNORECASE | re.ASCII)


def glibc_of(text: str) -> tuple[int, int] | None:
    """Read `2_28`, `2.28`, `manylinux2014` or `manylinux_2_28_x86_64`."""
    found = re.fullmatch(
        r"(?:manylinux_?)?(?:(1|2010|2014)|([0-9])[._]([0-9]{1,3}))(?:_[a-z]\w*)?",
        text.strip().lower(),
    )
    if found is None:
        return None
    return _OLD_NAMES[found[1]] if found[1] else (int(found[2]), int(found[3]))


def parse_ceiling(text: str) -> tuple[int, int]:
    ceiling = glibc_of(text)
    if ceiling is None:
        raise ConfigError(f"{text!r} names no glibc", hint='give one such as "2_28"')
    return ceiling


def parse_budget(text: str) -> int:
    found = _SIZE.fullmatch(text.strip())
    if not found:
        raise ConfigError(
            f"{text!r} is not a size",
            hint='give a number and a unit, such as "100 MB" or "1.5 GiB"',
        )
    number, prefix, binary = found.groups()
    power = "kmg".index(prefix.lower()) + 1 if prefix else 0
    return int(float(number) * (1024 if binary else 1000) ** power)


def limit_problems(settings: ShippingSettings) -> Iterator[str]:
    for key, text, parse in (
        ("manylinux", settings.manylinux, parse_ceiling),
        ("size-budget", settings.size_budget, parse_budget),
    ):
        try:
            if text is not None:
                parse(text)
        except ConfigError as error:
            yield f"tool.polywheel.{key}: {error.message}; {error.hint}"
