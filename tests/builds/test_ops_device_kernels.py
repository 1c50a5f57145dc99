"""The device kernels of polywheel-ops, run on the CPU by stand-ins, against its CPU kernels.

This checks their indexing, bounds, stream and errors. It says nothing about a real device.
"""

import ctypes
import os
import random
import re
import subprocess
from array import array
from ctypes import c_float, c_int64, c_void_p

import pytest

from tests.support.ops_stand_ins import STAND_INS, kunlunxin, shared_library
from tests.support.workspace import REPO, clean_env, need

PLUGIN = REPO / "plugin"
STREAM = c_void_p(1)
FLOAT32, BFLOAT16 = 0, 1
GUARD = b"\xa5" * 64


@pytest.fixture(scope="module")
def gpu(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gpu")
    source = (PLUGIN / "src/gpu/kernels.cu").read_text()
    (folder / "gpu.cpp").write_text(re.sub(r"(\w+)<<<(.*)>>>", r"stand_in_launch(\1, \2)", source))
    includes = [f"-I{path}" for path in (STAND_INS / "gpu", PLUGIN / "include", PLUGIN / "src")]
    sources = [folder / "gpu.cpp", *PLUGIN.glob("src/cpu/*.cpp")]
    # A GPU faults on a misaligned word, which this processor would let pass.
    flags = ["-std=c++20", "-pthread", "-fsanitize=alignment", "-fsanitize-undefined-trap-on-error"]
    return ctypes.CDLL(shared_library(folder / "gpu.so", *flags, *includes, *sources))


@pytest.fixture(scope="module")
def xpu(tmp_path_factory, store):
    need("cmake")
    folder = tmp_path_factory.mktemp("xpu")
    sdk = kunlunxin(folder / "s d k")
    variables = {
        "POLYWHEEL_BACKEND": "xpu",
        "POLYWHEEL_ARCHS": "xpu3",
        "POLYWHEEL_PLUGIN_WORK": str(folder / "work"),
        "POLYWHEEL_PLUGIN_OUT": str(folder),
        "XRE_INC_DIR": os.path.join(sdk["XRE_PATH"], "include"),
        "MAX_JOBS": "1",
    }
    subprocess.run(["./build.sh"], cwd=PLUGIN, env=clean_env(store) | sdk | variables, check=True)
    whole = ["-Wl,--whole-archive", *folder.glob("*.a"), "-Wl,--no-whole-archive", "-Wl,-z,defs"]
    runtime = os.path.join(sdk["XRE_PATH"], "so")
    link = [f"-L{runtime}", "-lxpucuda", f"-Wl,-rpath,{runtime}"]
    return ctypes.CDLL(shared_library(folder / "xpu.so", *whole, *link))


def numbers(count, dtype):
    generator = random.Random(count)
    data = array("f", (generator.gauss(0, 1) for _ in range(count))).tobytes()
    return data if dtype == FLOAT32 else array("H", data)[1::2].tobytes()


def values(data, dtype):
    if dtype == BFLOAT16:
        data = array("I", (bits << 16 for bits in array("H", data))).tobytes()
    return list(array("f", data))


def on_device(library, op, *arguments):
    function = getattr(library, f"pwops_device_{op}")
    function.restype = ctypes.c_char_p
    return function(*arguments)


def both_ways(library, op, inputs, out_bytes, sizes):
    """Return what the device's kernel writes, and what the CPU's does."""
    device, host = (ctypes.create_string_buffer(GUARD + bytes(out_bytes) + GUARD) for _ in "dh")
    start, end = len(GUARD), len(GUARD) + out_bytes
    assert on_device(library, op, STREAM, *inputs, ctypes.byref(device, start), *sizes) is None
    getattr(library, f"pwops_{op}")(*inputs, ctypes.byref(host, start), *sizes)
    assert device.raw[:start] == device.raw[end:-1] == GUARD
    return device.raw[start:end], host.raw[start:end]


@pytest.mark.parametrize("dtype", [FLOAT32, BFLOAT16])
@pytest.mark.parametrize(("rows", "width"), [(1, 1), (5, 255), (3, 1031)])
@pytest.mark.parametrize("op", ["rms_norm", "silu_and_mul"])
def test_gpu_arithmetic(gpu, op, dtype, rows, width):
    inputs, sizes = [dtype, numbers(2 * rows * width, dtype)], [c_int64(rows), c_int64(width)]
    if op == "rms_norm":
        inputs.append(numbers(width, dtype))
        sizes.append(c_float(0.25))
    device, host = both_ways(gpu, op, inputs, len(inputs[1]) // 2, sizes)
    tolerance = 1e-5 if dtype == FLOAT32 else 2**-7
    assert values(device, dtype) == pytest.approx(values(host, dtype), rel=tolerance)


@pytest.mark.parametrize(("block_bytes", "offset"), [(2, 0), (8192, 0), (8192, 4), (300_002, 0)])
@pytest.mark.parametrize("backend", ["gpu", "xpu"])
def test_gather_blocks(request, backend, block_bytes, offset):
    ids, data = [3, 0, 3, 1, 2], random.randbytes(4 * block_bytes)
    cache = ctypes.byref(ctypes.create_string_buffer(bytes(offset) + data), offset)
    inputs, sizes = [cache, array("q", ids).tobytes()], [c_int64(len(ids)), c_int64(block_bytes)]
    library = request.getfixturevalue(backend)
    device, host = both_ways(library, "gather_blocks", inputs, len(ids) * block_bytes, sizes)
    assert device == host == b"".join(data[i * block_bytes :][:block_bytes] for i in ids)


@pytest.mark.parametrize("backend", ["gpu", "xpu"])
def test_a_failed_launch_is_reported(request, backend):
    arguments = (None, None, None, None, c_int64(1), c_int64(2))
    library = request.getfixturevalue(backend)
    assert on_device(library, "gather_blocks", *arguments) == b"no such stream"
