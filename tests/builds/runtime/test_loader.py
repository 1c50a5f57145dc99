"""The generated `_native.py`, at work in a built wheel."""

import random

import pytest

from tests.support.wheel_files import library

# Stand-ins for NVIDIA's two libraries. GPUS lists compute capabilities in PCI order.
COMMON = """
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
static int gpu(long index) { return atoi(getenv("GPUS") + 3 * index); }
"""
NVML = """
int nvmlInit_v2(void) { return 0; }
int nvmlShutdown(void) { return 0; }
int nvmlDeviceGetCount_v2(unsigned *n) { *n = (strlen(getenv("GPUS")) + 1) / 3; return 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned i, long *handle) { *handle = i; return 0; }
int nvmlDeviceGetCudaComputeCapability(long handle, int *major, int *minor) {
  *major = gpu(handle) / 10, *minor = gpu(handle) % 10;
  return 0;
}
"""
DRIVER = """
int started;
int cuInit(int flags) { started = 1; return 0; }
int cuDeviceGetCount(int *n) { *n = 1; return 0; }
int cuDeviceGet(int *out, int i) { *out = 1 - atoi(getenv("CUDA_VISIBLE_DEVICES")); return 0; }
int cuDeviceGetAttribute(int *out, int which, int device) {
  *out = which == 75 ? gpu(device) / 10 : gpu(device) % 10;
  return 0;
}
"""
LOOK = """
import ctypes, os
from polywheel._runtime.devices import nvidia_gpus
print(*nvidia_gpus(os.environ), ctypes.c_int.in_dll(ctypes.CDLL("libcuda.so.1"), "started").value)
"""


def test_nvidia_gpus_are_seen_without_starting_cuda_in_this_process(workspace):
    library(workspace.root / "libnvidia-ml.so.1", COMMON + NVML)
    library(workspace.root / "libcuda.so.1", COMMON + DRIVER)

    def look(**env):
        return workspace.run("python", "-c", LOOK, LD_LIBRARY_PATH=workspace.root, **env).strip()

    workspace.env.pop("CUDA_VISIBLE_DEVICES", None)
    assert look(GPUS="75,90") == "sm_75 sm_90 0"
    assert look(GPUS="89,89", CUDA_VISIBLE_DEVICES="1") == "sm_89 0"
    assert look(GPUS="75,90", CUDA_VISIBLE_DEVICES="0") == "sm_90 0"
    assert look(GPUS="75,90", CUDA_VISIBLE_DEVICES="") == "0"


def test_split_wheels_fit_a_budget_and_the_gpu_picks_among_them(workspace):
    workspace.write("acme/__init__.py", "from . import _native\n\n_native.load()\n")
    for arch in ("sm_80", "sm_90a", "sm_100"):
        workspace.write(f"prebuilt/{arch}/arch.txt", arch)
        weights = random.Random(arch).randbytes(40_000)
        (workspace.root / f"prebuilt/{arch}/kernels.dat").write_bytes(weights)
    workspace.write(
        "pyproject.toml",
        """
        [project]
        name = "acme"
        version = "1.0"
        [tool.polywheel]
        package = "acme"
        size-budget = "100 kB"
        [tool.polywheel.backends.cuda]
        archs = ["8.0", "9.0a", "10.0"]
        device-files = "prebuilt/{arch}"
        """,
    )
    assert "kernels.dat" in workspace.polywheel("wheel", "--backend", "cuda", ok=False)
    workspace.configure('layout = "split"')
    workspace.polywheel("wheel", "--backend", "cuda")
    assert len(workspace.wheels("acme_cuda13_sm*")) == 3

    driver = library(workspace.root / "driver/libnvidia-ml.so.1", COMMON + NVML).parent
    workspace.env.pop("CUDA_VISIBLE_DEVICES", None)

    def on(gpus, ok=True):
        code = "import acme; print(open(acme._native.device_dir() + '/arch.txt').read())"
        return workspace.evaluate(code, ok=ok, GPUS=gpus, LD_LIBRARY_PATH=driver)

    assert [on("89"), on("90"), on("80,86")] == ["sm_80", "sm_90a", "sm_80"]
    for gpus, seen in (("75", "sm_75"), ("89,90", "sm_89, sm_90")):
        message = on(gpus, ok=False)
        assert f"this machine: cuda: {seen}" in message
        assert "installed: cuda (sm_" in message
        assert "no wheel serves" in message


@pytest.mark.parametrize("layout", ["single", "split"])
def test_libraries_data_and_absent_modules_work_alike_in_both_layouts(sample, layout):
    tiny = sample("tiny")
    tiny.configure(f'layout = "{layout}"')
    tiny.edit("pyproject.toml", "cpu]\n", 'cpu]\nfiles = { "tiny/own/" = "csrc/include" }\n')
    tiny.edit("pyproject.toml", '"tiny._C"', '"_C"')
    tiny.append(
        "pyproject.toml",
        """
        [tool.polywheel.extensions."tiny.lib.plain"]
        sources = ["csrc/value.c"]
        include-dirs = ["csrc/include"]
        abi = "none"

        [tool.polywheel.extensions."tiny._store"]
        sources = ["csrc/value.c"]
        feature = "store"

        [tool.polywheel.features.store]
        headers = ["no_such_store.h"]
        """,
    )
    tiny.polywheel("wheel", "--backend", "cpu")
    code = """
import importlib.util, os
from tiny import _native
import _C
print(_C.value(), _native.library("tiny.lib.plain").value())
print(os.path.isfile(_native.path("own/value.h")), importlib.util.find_spec("tiny._store"))
try:
    from tiny import _store
except ModuleNotFoundError as error:
    print(error)
"""
    values, files, absent = tiny.evaluate(code).splitlines()
    assert (values, files) == ("42 42", "True None")
    assert "it needs the feature store" in absent
    assert "BUILD_WITH_STORE" in absent
