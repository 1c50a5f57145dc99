"""The audit against what nvcc and clang really write, with cuobjdump as the referee."""

import random
import re
import shutil
import sys

import pytest

from polywheel._wheels import device_code, elf
from tests.support.workspace import Workspace, need

KERNEL = "__attribute__((global)) void scale(float *x) { x[0] *= 2; }\n"
CUDA_ARCHS = [
    "-gencode=arch=compute_80,code=[sm_80,compute_80]",
    "-gencode=arch=compute_90a,code=[sm_90a,compute_90a]",
    "-gencode=arch=compute_100,code=sm_100",
]


def labels(path):
    return sorted(code.label for code in device_code.find(path, elf.read(path), path.name))


@pytest.fixture(scope="module")
def tools(tmp_path_factory):
    return tmp_path_factory.mktemp("cuobjdump")


@pytest.mark.parametrize(
    "flags",
    [
        ["--no-compress"],
        ["-Xfatbin=-compress-all", "--compress-mode=size"],
        ["-Xfatbin=-compress-all", "--compress-mode=speed", "-rdc=true"],
    ],
)
def test_a_librarys_cuda_code_is_what_cuobjdump_lists(workspace, tools, flags):
    if not any(tools.iterdir()):
        install = ("pip", "install", "--python", sys.executable, "--target", tools)
        workspace.run(sys.executable, "-m", "uv", *install, "nvidia-cuda-cuobjdump>=13.2,<14")
    workspace.write("k.cu", KERNEL)
    link = ("-shared", "-Xcompiler=-fPIC", "--cudart=none", "-o", "k.so")
    workspace.run(need("nvcc"), "k.cu", *link, *CUDA_ARCHS, *flags)
    listing = workspace.run(next(tools.rglob("bin/cuobjdump")), "-lelf", "-lptx", "-all", "k.so")
    listed = re.findall(r"\.(sm_\w+)\.(cubin|ptx)$", listing, re.MULTILINE)
    found = labels(workspace.root / "k.so")
    assert found == sorted(arch + " PTX" * (kind == "ptx") for arch, kind in listed)
    assert set(found) == {"sm_80", "sm_80 PTX", "sm_90a", "sm_90a PTX", "sm_100"}


@pytest.mark.parametrize("arch", ["sm_90a", "sm_100f"])
@pytest.mark.parametrize("kind", ["cubin", "fatbin"])
def test_a_cuda_file_of_its_own_keeps_its_suffix(workspace, kind, arch):
    workspace.write("k.cu", KERNEL)
    code = f"-gencode=arch=compute_{arch[3:]},code={arch}"
    workspace.run(need("nvcc"), "k.cu", f"--{kind}", code, "-o", "k.bin")
    assert labels(workspace.root / "k.bin") == [arch]


@pytest.mark.parametrize("compression", [False, True])
def test_clangs_bundles_and_code_objects(workspace, compression):
    root = workspace.polywheel("fetch", "rocm6").splitlines()[-1]
    workspace.write("k.hip", KERNEL)
    archs = ["gfx1100", "gfx942:xnack+"]
    clang = [f"{root}/bin/clang-19", "-x", "hip", "k.hip", "-nogpuinc", "-nogpulib"]
    clang += ["--offload-device-only", "--offload-compress" if compression else "-O2"]
    workspace.run(*clang, *(f"--offload-arch={arch}" for arch in archs), "-o", "k.co")
    assert (workspace.root / "k.co").read_bytes().startswith(b"CCOB") == compression
    assert labels(workspace.root / "k.co") == archs
    workspace.run(*clang, "--offload-arch=gfx90a:xnack-", "--no-gpu-bundle-output", "-o", "k.hsaco")
    assert labels(workspace.root / "k.hsaco") == ["gfx90a:xnack-"]


@pytest.fixture
def kernels(sample):
    """A plugin whose kernels carry 300 kB of noise for each arch, beside 200 kB of runtime."""
    project = sample("tiny")
    project.edit("pyproject.toml", "backends.cpu]", 'backends.cuda]\narchs = ["8.0", "9.0a"]')
    project.append(
        "pyproject.toml", '[tool.polywheel.plugin]\nscript = "plugin/build.sh"\noutputs = "libk.a"'
    )
    project.write("csrc/value.c", "long launch(void); long value(void) { return launch(); }")
    tables = [",".join(str(random.getrandbits(32)) for _ in range(75_000)) for _ in range(2)]
    project.write(
        "plugin/noise.h",
        "#if __CUDA_ARCH__ == 800\n{}\n#elif __CUDA_ARCH__\n{}\n#else\n0\n#endif".format(*tables),
    )
    project.write(
        "plugin/k.cu",
        """
        __device__ unsigned noise[75000] = {
        #include "noise.h"
        };
        __global__ void pick(unsigned *x) { *x = noise[*x]; }
        extern "C" long launch() { pick<<<1, 1>>>(nullptr); return 0; }
        """,
    )
    project.write(
        "plugin/build.sh",
        """
        #!/bin/sh
        set -e
        $POLYWHEEL_DEVICE_COMPILER $POLYWHEEL_DEVICE_FLAGS -c k.cu -o "$POLYWHEEL_PLUGIN_OUT/k.o"
        ar rcsD "$POLYWHEEL_PLUGIN_OUT/libk.a" "$POLYWHEEL_PLUGIN_OUT/k.o"
        """,
    )
    return project


def test_many_archs_break_a_budget_that_split_wheels_keep(kernels):
    kernels.edit("pyproject.toml", "[tool.polywheel]", '[tool.polywheel]\nsize-budget = "660 kB"')
    output = kernels.polywheel("wheel", ok=False)
    assert re.search(r"kB  sm_80\n", output) and re.search(r"kB  sm_90a\n", output)
    assert 'layout = "split"' in output
    assert not kernels.wheels()
    kernels.edit("pyproject.toml", "[tool.polywheel]", '[tool.polywheel]\nlayout = "split"')
    kernels.polywheel("wheel")
    (device,) = kernels.wheels("*_sm90a-*")
    assert "device code: sm_90a\n" in kernels.polywheel("audit", device)


def test_a_script_that_ignores_the_archs_gives_no_wheel(kernels):
    kernels.edit("plugin/build.sh", "$POLYWHEEL_DEVICE_FLAGS", "-Xcompiler=-fPIC -arch=sm_80")
    assert "no device code for sm_90a; it has only sm_80" in kernels.polywheel("wheel", ok=False)
    assert not kernels.wheels()


@pytest.mark.parametrize(
    ("backend", "setting"), [("cuda", ""), ("cuda", "separable = true"), ("rocm", "")]
)
def test_device_code_is_the_same_from_another_folder_and_job_count(
    sample, tmp_path, backend, setting
):
    first = sample("device_code")
    first.append("pyproject.toml", setting)
    # nvcc names what is in an unnamed namespace after the source's path and a random number.
    first.append("csrc/scale.cu", "namespace { __global__ void inner(int *x) { assert(*x); } }")
    first.append("csrc/scale.cu", "void launch_inner(int *x) { inner<<<1, 1>>>(x); }")
    first.edit("csrc/scale.cu", '#include "factor.h"', '#include <cassert>\n#include "factor.h"')
    second = Workspace(tmp_path / "some where" / "else", first.env)
    shutil.copytree(first.root, second.root, dirs_exist_ok=True)
    first.polywheel("wheel", "--backend", backend, "--jobs", 1)
    second.polywheel("wheel", "--backend", backend, "--jobs", 4, NVCC_THREADS=2)
    (one,), (other,) = first.wheels(), second.wheels()
    assert (one.name, one.read_bytes()) == (other.name, other.read_bytes())
