"""CUDA and HIP sources, through the real nvcc and clang. No GPU is needed."""

import os
import re

import pytest

from tests.support.workspace import need

BOTH = pytest.mark.parametrize("backend", ["cuda", "rocm"])
ARCHS = {"cuda": ["sm_80", "sm_90a"], "rocm": ["gfx90a", "gfx1100"]}


@pytest.fixture
def project(sample):
    return sample("device_code")


def call(project, backend, function):
    """`run` puts the runtime, which the wheel leaves outside, on the loader's path."""
    code = f"from gpu import _native; print('=', _native.library('gpu.kernels').{function}())"
    output = project.polywheel("run", "--backend", backend, "--", "python", "-c", code)
    compiled = re.search(r"compiled (\d+)", output)
    return int(output.rpartition("= ")[2]), int(compiled[1]) if compiled else 0


def device_code(project):
    return project.polywheel("audit", *project.wheels())


@BOTH
def test_exactly_the_dependants_recompile(project, backend):
    project.edit("pyproject.toml", ', "sm_90a"', "")
    project.edit("pyproject.toml", ', "gfx1100"', "")
    assert call(project, backend, "scaled_one") == (3, 2)

    project.edit("pyproject.toml", "[8.0]", '"sm_80;80"')
    project.edit("pyproject.toml", '["gfx90a"]', '"GFX90A"')
    assert call(project, backend, "scaled_one") == (3, 0)

    header = project.write("csrc/include/factor.h", "#define FACTOR 5\n")
    os.utime(header, (1e9, 1e9))
    assert call(project, backend, "scaled_one") == (5, 1)

    project.write("csrc/first/factor.h", "#define FACTOR 7\n")
    assert call(project, backend, "scaled_one") == (7, 1)

    flags = "cuda-flags" if backend == "cuda" else "hip-flags"
    project.append("pyproject.toml", f'{flags} = ["-DOFFSET=10"]')
    assert call(project, backend, "scaled_one") == (17, 1)
    # Without a GPU the runtime answers that it has no driver, or no device.
    count, _ = call(project, backend, "device_count")
    assert count > 0 or count in (-35, -100, -101)


@BOTH
def test_separable_code_links_across_sources_for_each_arch(project, backend):
    project.append("pyproject.toml", "separable = true")
    project.write("csrc/helper.cu", '#include "runtime.h"\n__device__ int helper() { return 2; }\n')
    project.edit("csrc/scale.cu", "__global__", "__device__ int helper();\n__global__")
    project.edit("csrc/scale.cu", "* FACTOR", "* helper()")
    project.polywheel("wheel", "--backend", backend)
    listing = device_code(project)
    assert all(arch in listing for arch in ARCHS[backend])


def test_an_extensions_own_offload_arch_replaces_the_backends(project):
    project.append("pyproject.toml", 'hip-flags = ["--offload-arch=gfx942"]')
    project.polywheel("compile", "--backend", "rocm")
    (library,) = project.root.glob("build/polywheel/rocm/**/*kernels*.so")
    assert set(re.findall(rb"amdhsa--(gfx\w+)", library.read_bytes())) == {b"gfx942"}


@pytest.mark.parametrize(
    ("label", "table"),
    [("cu130", ""), ("cu129", "[tool.polywheel.toolchains.cuda12]\nenabled = true")],
    ids=["pypi", "conda"],
)
def test_the_fetched_toolkit_alone_builds_a_wheel_that_loads(project, label, table):
    project.append("pyproject.toml", table)
    folders = [at for at in project.env["PATH"].split(":") if not os.path.exists(f"{at}/nvcc")]
    project.env |= {"PATH": ":".join(folders), "POLYWHEEL_FETCH_SDK": "1"}
    project.polywheel("wheel", "--backend", "cuda")
    assert project.wheels(f"*+{label}-*")
    commands = (project.root / "build/compile_commands.json").read_text()
    assert project.env["POLYWHEEL_CACHE_DIR"] in commands and "/usr/local/cuda" not in commands
    listing = device_code(project)
    assert all(arch in listing for arch in ARCHS["cuda"])
    code = "from gpu import _native; print(_native.library('gpu.kernels').scaled_one())"
    assert project.evaluate(code, GPU_BACKEND="cuda") == "3"


def test_a_cmake_plugin_finds_the_fetched_toolkit_by_itself(project):
    need("cmake")
    project.append(
        "pyproject.toml", '[tool.polywheel.plugin]\nscript = "plugin/build.sh"\noutputs = "libk.a"'
    )
    project.write("plugin/k.cu", "__global__ void kernel() {}\n")
    project.write(
        "plugin/build.sh",
        'cmake -B "$POLYWHEEL_PLUGIN_WORK" && cmake --build "$POLYWHEEL_PLUGIN_WORK"\n',
    )
    project.write(
        "plugin/CMakeLists.txt",
        """
        cmake_minimum_required(VERSION 3.20)
        project(k CXX CUDA)
        find_package(CUDAToolkit REQUIRED)
        set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY "$ENV{POLYWHEEL_PLUGIN_OUT}")
        add_library(k STATIC k.cu)
        target_link_libraries(k CUDA::cudart)
        """,
    )
    project.polywheel("plugin", "--backend", "cuda", "--arch", "9.0a", POLYWHEEL_FETCH_SDK=1)
    (archive,) = project.root.rglob("out/libk.a")
    assert b"sm_90a" in archive.read_bytes()


def test_cuda_with_no_toolkit_to_be_had_fails_and_leaves_no_wheel(project, tmp_path):
    bare = {
        "POLYWHEEL_FETCH_SDK": 1,
        "POLYWHEEL_OFFLINE": 1,
        "UV_CACHE_DIR": tmp_path / "uv",
        "PIP_CONFIG_FILE": os.devnull,  # It may name an index on this machine's disk.
        "POLYWHEEL_CACHE_DIR": tmp_path / "none",
    }
    assert "cuda13" in project.polywheel("wheel", "--backend", "cuda", ok=False, **bare)
    assert not project.wheels()


@pytest.mark.parametrize(("backend", "arch"), [("cuda", "3.5"), ("rocm", "gfx9999")])
def test_an_arch_that_the_compiler_lacks_is_refused_before_any_compile(project, backend, arch):
    output = project.polywheel("compile", "--backend", backend, "--arch", arch, ok=False)
    assert "cannot compile for" in output and ARCHS[backend][0] in output


def test_nvcc_refuses_a_host_compiler_from_the_future(project):
    host = project.write(
        "bin/g++", f'#!/bin/sh\nexec {need("g++")} -U__GNUC__ -D__GNUC__=99 "$@"\n'
    )
    host.chmod(0o755)
    output = project.polywheel("compile", "--backend", "cuda", ok=False, CXX=host)
    assert "does not work with the host compiler" in output and "CUDAHOSTCXX" in output
