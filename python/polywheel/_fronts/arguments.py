"""The flags that nox sessions and invoke tasks share."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from polywheel._base.context import positive_number
from polywheel._base.errors import ConfigError

if TYPE_CHECKING:
    from polywheel._plan.options import Options

Many = str | Iterable[str] | None

HELP = {
    "backend": "The backends, with commas between. By default, all that `BUILD_WITH_X` leaves.",
    "python": "Python versions or paths, in place of the configured ones.",
    "framework": "A requirement such as torch==2.13.0, or `installed`.",
    "arch": "The archs, in place of the configured ones.",
    "only": "Build just the targets with these ids. Wildcards work.",
    "shard": "K/N: build the Kth of N equal parts of the targets.",
    "jobs": "How many compilers run at once.",
    "sanitize": "`address` builds with ASan and preloads its runtime for the tests.",
    "debug": "Build with -g -O0, unstripped, in a folder of its own.",
    "locked": "Refuse any toolchain that polywheel.lock does not hold.",
    "verbose": "Show every command and its output.",
}
_SWITCHES = ("debug", "locked", "verbose")
_REPEATED = ("python", "framework", "arch", "only")


def _each(values: Many) -> tuple[str, ...]:
    items = [values] if isinstance(values, str) else values or ()
    return tuple(dict.fromkeys(item.strip() for item in items if item.strip()))


def _listed(values: Many) -> tuple[str, ...]:
    return _each(part for item in _each(values) for part in item.split(","))


def options(
    *,
    backend: Many = None,
    python: Many = None,
    framework: Many = None,
    arch: Many = None,
    only: Many = None,
    shard: str | None = None,
    jobs: str | None = None,
    debug: bool = False,
    sanitize: str | None = None,
    locked: bool = False,
    pytest_args: Sequence[str] = (),
) -> Options:
    from polywheel._plan.options import Options

    if sanitize and sanitize.lower() != "address":
        raise ConfigError(f"--sanitize {sanitize} is not known", hint="use `--sanitize address`")
    return Options(
        backends=_each(name.lower() for name in _listed(backend)),
        pythons=_listed(python),
        frameworks=_each(framework),
        archs=_each(arch),
        only=_listed(only),
        shard=_shard(shard) if shard else None,
        jobs=positive_number(str(jobs), "--jobs") if jobs else None,
        debug=debug,
        sanitize=sanitize.lower() if sanitize else None,
        locked=locked,
        pytest_args=tuple(pytest_args),
    )


def _shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"([0-9]{1,6})/([0-9]{1,6})", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise ConfigError(f"--shard {text} is not K/N with K from 1 to N", hint="try `--shard 1/2`")
    return int(found[1]), int(found[2])


def from_posargs(words: Sequence[str]) -> dict[str, Any]:
    """Take our flags out of what follows nox's `--`. The rest is for pytest."""
    flags: dict[str, Any] = {"pytest_args": []}
    remaining = iter(words)
    for word in remaining:
        name, equals, value = word.removeprefix("--").partition("=")
        if word == "--":
            flags["pytest_args"] += remaining
        elif not word.startswith("--") or name not in HELP or name == "backend":
            flags["pytest_args"].append(word)
        elif name in _SWITCHES and not equals:
            flags[name] = True
        else:
            value = value if equals else next(remaining, "")
            if name in _SWITCHES or not value or value.startswith("--"):
                needs = "takes no value" if name in _SWITCHES else "needs a value"
                raise ConfigError(f"--{name} {needs}", hint=HELP[name])
            flags[name] = [*flags.get(name, ()), value] if name in _REPEATED else value
    return flags
