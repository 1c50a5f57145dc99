"""CUDA archs, from every spelling that torch, nvcc and CMake take."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from polywheel._backends.archs import ArchError
from polywheel._backends.model import Arch

_PTX = "+PTX"
_ARCH = re.compile(
    r"(?:sm_?|(?P<compute>compute_))?"
    r"(?:(?P<major>1[0-9]|[3-9])|(?P<whole>[1-9][0-9]|[3-9])\.?(?P<minor>[0-9]))"
    r"(?P<suffix>[af]?)(?:-real|(?P<ptx>\+ptx|-virtual))?"
)
_GENERATIONS = {
    "maxwell": "5.0 5.2+PTX",
    "pascal": "6.0 6.1+PTX",
    "volta": "7.0+PTX",
    "turing": "7.5+PTX",
    "ampere": "8.0 8.6+PTX",
    "ada": "8.9+PTX",
    "hopper": "9.0+PTX",
    "blackwell": "10.0 10.3 12.0 12.1+PTX",
}


def parse(words: Sequence[str]) -> tuple[Arch, ...]:
    with_ptx: dict[tuple[int, int, str], bool] = {}
    for word in _expanded(words):
        match = _ARCH.fullmatch(word.lower())
        if match is None:
            raise ArchError(word, "spell archs as 8.0, 8.0+PTX, 9.0a, 12.0f, sm_90a or native")
        key = int(match["major"] or match["whole"]), int(match["minor"] or 0), match["suffix"]
        with_ptx[key] = with_ptx.get(key, False) or bool(match["ptx"] or match["compute"])
    return tuple(
        Arch(
            f"sm_{major}{minor}{suffix}",
            f"sm{major}{minor}{suffix}",
            (f"{major}.{minor}{suffix}{_PTX * ptx}",),
        )
        for (major, minor, suffix), ptx in sorted(with_ptx.items())
    )


def nvcc_flags(archs: Sequence[Arch]) -> tuple[str, ...]:
    return tuple(
        f"-gencode=arch=compute_{number},code={kind}_{number}"
        for number, ptx in map(_facts, archs)
        for kind in (("sm", "compute") if ptx else ("sm",))
    )


def script_variables(archs: Sequence[Arch]) -> dict[str, str]:
    return {
        "TORCH_CUDA_ARCH_LIST": ";".join(arch.spellings[0] for arch in archs),
        "CUDAARCHS": ";".join(number + "-real" * (not ptx) for number, ptx in map(_facts, archs)),
    }


def _facts(arch: Arch) -> tuple[str, bool]:
    return arch.name.removeprefix("sm_"), arch.spellings[0].endswith(_PTX)


def _expanded(words: Sequence[str]) -> Iterator[str]:
    for word in words:
        yield from _GENERATIONS.get(word.lower(), word).split(" ")
