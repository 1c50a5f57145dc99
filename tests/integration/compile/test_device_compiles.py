"""The engine on a real nvcc. No GPU is needed: `value()` runs on the host."""

import contextlib
import time

import pytest

from polywheel._base.context import Context
from polywheel._base.errors import BuildError
from polywheel._base.flags import Flags
from polywheel._compile import engine
from polywheel._compile.drivers.detect import identify
from polywheel._compile.model import Archs, DeviceCompiler
from tests.support.engine import Rig
from tests.support.servers import free_port, serving
from tests.support.workspace import need

KERNEL = """
#include "n.h"
#ifdef __CUDA_ARCH__
#include "device_only.h"
#endif
namespace { __global__ void fill(int *out) { *out = N; } }
void launch(int *out) { fill<<<1, 1>>>(out); }
extern "C" int value() { return N; }
"""
HOST_ONLY = '#ifndef __CUDA_ARCH__\nextern "C" int value() { return 1 + N; }\n#endif\n'


@pytest.fixture
def project(workspace, tmp_path):
    nvcc = identify(Context(workspace.env), [need("nvcc")], "PATH")
    folders = tuple(f"{folder}/../lib" for folder in nvcc.include_dirs)
    runtime = Flags(library_dirs=folders, libraries=("cudart_static", "dl", "rt"))
    archs = Archs(names=("sm_80",), flags=("-gencode=arch=compute_80,code=sm_80",), passes=1)

    def make(name, *sources):
        env = workspace.env | {"CCACHE_DIR": str(tmp_path / "ccache")}
        rig = Rig(tmp_path / name, env, *sources, include_dirs=("include dir",))
        rig.device = DeviceCompiler(nvcc, "nvcc", "cuda", (".cu",), archs=archs, link=runtime)
        rig.write("include dir/n.h", "#define N 1\n")
        rig.write("include dir/device_only.h", "")
        rig.write("kernel.cu", KERNEL)
        return rig

    return make


def test_headers_are_tracked_and_bytes_repeat_across_folders(project):
    first, second = project("first", "kernel.cu"), project("second one", "kernel.cu")
    first.build()
    second.build()
    assert first.bytes() == second.bytes()
    assert first.build() is None
    first.edit("include dir/n.h", "1", "2")
    assert (first.build(), first.value()) == (["kernel.cu"], 2)
    first.write("include dir/device_only.h", "// new\n")
    assert (first.build(), first.reason) == (["kernel.cu"], "include dir/device_only.h changed")


def test_the_users_archs_and_threads_replace_ours(project):
    rig = project("project", "kernel.cu")
    rig.flags(cuda_flags=("-gencode", "arch=compute_90,code=sm_90", "--threads", "3"))
    rig.build()
    graph = (rig.work / "target/build.ninja").read_text()
    assert "sm_90" in graph and "sm_80" not in graph and "--threads=3" in graph
    rig.flags(cuda_flags=("-gencode", "arch=compute_90,code=sm_90", "-t1"))
    assert rig.build() is None


def test_separable_code_links_and_repeats_and_is_cached(project):
    need("ccache")
    rigs = [project(name, "kernel.cu", "far/kernel.cu") for name in ("first", "second")]
    for rig in rigs:
        rig.write("far/kernel.cu", "__device__ int far() { return 3; }\n")
        rig.edit("kernel.cu", "namespace {", "__device__ int far();\nnamespace {")
        rig.edit("kernel.cu", "*out = N", "*out = far()")
        rig.change(separable=True)
        rig.speed(cache="ccache")
        time.sleep(1.1)  # ccache keeps nothing made from a file of the current second.
        rig.build()
    assert rigs[1].summary == "compiled 2 (2 from the cache), linked 2"
    assert (rigs[1].value(), rigs[1].bytes()) == (1, rigs[0].bytes())
    rigs[1].write("include dir/device_only.h", "#error seen\n")
    with pytest.raises(BuildError):
        rigs[1].build()


@pytest.mark.parametrize("cache", ["ccache", "sccache"])
def test_a_cache_cannot_hide_a_change_to_code_for_the_host(project, tmp_path, cache):
    rig, port = project("project", "kernel.cu"), free_port()
    rig.env |= {"SCCACHE_DIR": str(tmp_path / "sccache"), "SCCACHE_SERVER_PORT": str(port)}
    rig.speed(cache=need(cache))
    rig.write("kernel.cu", HOST_ONLY)
    rig.flags(defines=("N=0",))
    foreground = rig.env | {"SCCACHE_START_SERVER": "1", "SCCACHE_NO_DAEMON": "1"}
    with serving([cache], port, env=foreground) if cache == "sccache" else contextlib.nullcontext():
        rig.build()
        rig.edit("kernel.cu", "1 +", "2 +")
        assert (rig.build(), rig.value()) == (["kernel.cu"], 2)
        rig.flags(defines=("N=10",))
        assert (rig.build(), rig.value(), rig.report.warnings) == (["kernel.cu"], 12, [])


def test_a_scripts_nvcc_is_cached_only_where_that_is_right(project):
    rig = project("project", "kernel.cu")
    rig.speed(cache=need("ccache"))
    ctx, stats = Context(rig.env), rig.root / "stats"

    def compiled(*flags, inputs=()):
        given = engine.script_variables(ctx, rig.graph(ctx), inputs)
        stats.write_text("")
        command = [given["CMAKE_CUDA_COMPILER_LAUNCHER"], "nvcc", "-DN=0", *flags]
        rig.run(*command, "-c", "kernel.cu", "-o", "kernel.o", CCACHE_STATSLOG=stats, **given)
        return "cache_hit" in stats.read_text(), b"renamed" in (rig.root / "kernel.o").read_bytes()

    listing = ("-MD", "-MF", "kernel.d")
    rig.write("kernel.cu", HOST_ONLY)
    assert [compiled(), compiled(*listing), compiled(*listing)] == [
        (hit, False) for hit in (False, False, True)
    ]
    assert compiled(*listing, inputs=["new.h"]) == (False, False)
    rig.edit("kernel.cu", "value", "renamed")
    assert compiled() == compiled(*listing) == (False, True)


def test_flags_that_are_apart_from_their_values(project):
    rig = project("project", "kernel.cu", "far.cu")
    rig.write("far.cu", "__device__ int far() { return 3; }\n")
    rig.edit("kernel.cu", "namespace {", "__device__ int far();\nnamespace {")
    rig.edit("kernel.cu", "*out = N", "*out = far()")
    flags = "-O3 -rdc true -O 2 -Werror reorder -Werror deprecated-declarations -ftz false"
    rig.flags(cuda_flags=(*flags.split(), "-arch", "compute_80", "-code", "sm_86"))
    rig.build()
    assert (rig.summary, rig.value()) == ("compiled 2, linked 2", 1)
    assert b"-arch sm_86" in rig.bytes()


def test_clangd_reads_a_device_source(project):
    rig = project("project", "kernel.cu")
    rig.write("kernel.cu", '#include "n.h"\n__global__ void fill(int *out) { *out = N; }\n')
    rig.flags(cuda_flags=("--expt-relaxed-constexpr",))
    rig.build()
    folder = f"--compile-commands-dir={rig.work / 'target'}"
    assert "0 errors" in rig.run(need("clangd"), "--check=kernel.cu", "--check-lines=1", folder)
