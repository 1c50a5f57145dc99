"""polywheel-ops' split wheels, as installers and PyPI's checks see them."""

import sys

import pytest

from polywheel._runtime.devices import cpu_level
from tests.support.repository import copy_repository
from tests.support.venvs import TORCH, make_venv
from tests.support.workspace import clean_env

pytestmark = pytest.mark.skipif(
    cpu_level() not in ("x86-64-v3", "x86-64-v4"), reason="needs an x86-64-v3 processor"
)
LEVELS = [f"x86-64-v{level}" for level in (2, 3, 4) if f"x86-64-v{level}" <= cpu_level()]
RUN = """
import os, torch, polywheel_ops as ops
x, weight = torch.randn(5, 67), torch.randn(67)
expected = x * torch.rsqrt(x.square().mean(-1, keepdim=True) + 1e-6) * weight
torch.testing.assert_close(ops.rms_norm(x, weight), expected)
(mapped,) = {line.split()[-1] for line in open("/proc/self/maps") if "_kernels.so" in line}
assert mapped.split("/")[-2] == ops.info()["arch"].replace("-", "_")
if os.fork() == 0:
    os._exit(ops.silu_and_mul(torch.zeros(1, 2)).item() != 0)
assert os.wait()[1] == 0
print(ops.info()["arch"])
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory, store):
    checkout = copy_repository(tmp_path_factory.mktemp("family") / "repo", clean_env(store))
    checkout.polywheel("wheel", "--backend", "cpu")
    return checkout


def test_pypis_checks_pass(built):
    wheels = built.wheels()
    assert len(wheels) == 5
    built.run(sys.executable, "-m", "twine", "check", "--strict", *wheels)
    built.run(sys.executable, "-m", "check_wheel_contents", "--no-config", *wheels)


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_install_by_extra_run_each_arch_and_uninstall_one(built, store, tmp_path, installer):
    python = tmp_path / "venv/bin/python"
    # torch comes first, through uv's links, as pip takes half a minute to unpack it.
    make_venv(python.parents[1], store, TORCH, "numpy")
    uv = (sys.executable, "-m", "uv")

    def pip(command, *args):
        if installer == "uv":
            return built.run(*uv, "pip", command, "--python", python, *args)
        agree = ["--yes"] if command == "uninstall" else []
        return built.run(sys.executable, "-m", "pip", "--python", python, command, *agree, *args)

    def run(**options):
        return built.run(python, "-c", RUN, cwd=tmp_path, **options).splitlines()

    local = ("--no-index", "--no-cache-dir", "--find-links", built.root / "dist")
    pip("install", *local, "polywheel-ops[cpu-x86-64-v2]")
    assert run()[-1] == "x86-64-v2"
    pip("install", *local, "polywheel-ops[cpu]")
    assert run()[-1] == LEVELS[-1]
    for level in LEVELS[:-1]:
        assert run(POLYWHEEL_OPS_ARCH=level)[-1] == level

    pip("uninstall", f"polywheel-ops-cpu-{LEVELS[-1]}")
    pip("check")
    assert run()[-1] == LEVELS[-2]
