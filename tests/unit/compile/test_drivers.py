"""All that is particular to a compiler lies in its driver."""

import re
from pathlib import Path

import pytest

from polywheel import _compile
from polywheel._compile import drivers
from polywheel._compile.drivers.hip import Hip
from polywheel._compile.drivers.nvcc import Nvcc
from polywheel._compile.model import Archs

ENGINE = Path(_compile.__file__).parent
VENDOR = re.compile(
    r"(?<![a-z])(gcc|g\+\+|gnu|clang(?!d)|nvcc|cuda|hip|rocm|sm_|gfx)"
    r"|family\s*(==|!=|in\b|not\b)",
    re.IGNORECASE,
)


def test_nothing_else_in_the_engine_names_a_vendor():
    mentions = []
    for path in ENGINE.rglob("*.py"):
        if path.parent.name == "drivers":
            continue
        for line in path.read_text().splitlines():
            if VENDOR.search(line):
                mentions.append(f"{path.relative_to(ENGINE)}: {line}")
    assert mentions == []


@pytest.mark.parametrize(
    ("driver", "flags", "names", "passes"),
    [
        (Nvcc, "-gencode arch=compute_90,code=sm_90", ("sm_90",), 1),
        (Nvcc, "-gencode=arch=compute_80,code=sm_80 --gpu-code=sm_90a", ("sm_80", "sm_90a"), 2),
        (Nvcc, "-arch=native", ("native",), 0),
        (Hip, "--offload-arch=gfx90a --offload-arch gfx942", ("gfx90a", "gfx942"), 2),
    ],
)
def test_a_users_flags_give_archs(driver, flags, names, passes):
    words = tuple(flags.split())
    assert driver.parse_archs(["-O3", *words, "-DX"]) == Archs(names, words, passes)
    assert drivers.names_archs(words)


def test_other_flags_give_none():
    assert not drivers.names_archs(["-DARCH=sm_80", "-Xarch_host", "-march=native", "code"])
