"""The fetched clang, and clangd."""

import os
import sys
import time
from pathlib import Path

import pytest

from tests.support.engine import Rig, miniature
from tests.support.workspace import Workspace, clean_env, need


@pytest.fixture(scope="module")
def clang_root(store, tmp_path_factory):
    outside = Workspace(tmp_path_factory.mktemp("fetch"), clean_env(store))
    return Path(outside.polywheel("fetch", "clang").splitlines()[-1])


def test_its_precompiled_header_is_tracked_shared_and_cached(workspace, tmp_path, clang_root):
    need("ccache")
    env = workspace.env | {"CCACHE_DIR": str(tmp_path / "ccache")}
    first, second = (miniature(tmp_path / name, env, tmp_path) for name in ("first", "second"))
    time.sleep(1.1)  # ccache keeps nothing made from a file of the current second.
    for rig in (first, second):
        rig.clang_root = clang_root
        rig.speed(cache="ccache")
        rig.build()
    assert len(first.spans("precompile")) == 1 and not second.spans("precompile")
    assert all(span.precompiled and span.cache_hit for span in second.spans("compile"))
    assert b"clang version" in first.bytes() and first.bytes() == second.bytes()

    os.utime(tmp_path / "system/base.h", (1, 1))
    second.edit("value.cpp", "return", "return 1 +")
    assert (second.build(), second.value(), second.report.warnings) == (["value.cpp"], 102, [])
    second.write("../system/base.h", "#define BASE 200\n")
    assert (len(second.build()), second.value()) == (3, 202)


def test_a_variable_chooses_it(sample):
    tiny = sample("tiny")
    tiny.write("csrc/include/value.h", "#define VALUE __clang__\n")
    tiny.polywheel("wheel", "--backend", "cpu", POLYWHEEL_COMPILER="clang")
    assert tiny.evaluate("from tiny import _C; print(_C.value())") == "1"


def test_openmp_runs_in_parallel_on_the_systems_libraries(workspace, clang_root):
    rig = Rig(workspace.root, workspace.env, "parallel.cpp", "serial.cpp")
    rig.clang_root = clang_root
    rig.change(openmp=True)
    rig.write("serial.cpp", "#include <omp.h>\n#include <string>\nstd::string text(99, 'x');\n")
    rig.write(
        "parallel.cpp",
        """
        extern "C" int value() {
          int threads = 0;
        #pragma omp parallel reduction(+ : threads)
          threads += 1;
          return threads;
        }
        """,
    )
    rig.build()
    (said,) = [note for note in rig.report.notes if "OpenMP" in note]
    assert said.startswith("parallel.cpp makes OpenMP calls, so") and "g++" in said
    call = f"import ctypes; print(ctypes.CDLL({str(rig.binary.output)!r}).value())"
    assert rig.run(sys.executable, "-c", call, OMP_NUM_THREADS=3).strip() == "3"
    needs = rig.run("readelf", "-d", rig.binary.output)
    assert "libgomp.so.1" in needs and "libstdc++.so.6" in needs
    assert "libomp" not in needs and "PATH" not in needs
    assert rig.build() is None


def test_parallel_for_runs_on_torchs_threads(workspace):
    workspace.write(
        "pyproject.toml",
        """
        [project]
        name = "threads"
        version = "1.0"

        [tool.polywheel]
        package = "threads"
        framework = "torch==2.13.0"
        compiler = "clang"

        [tool.polywheel.extensions."threads.count"]
        sources = ["count.cpp"]
        openmp = true
        abi = "none"
        """,
    )
    workspace.write("threads/__init__.py", "from threads import _native\n")
    workspace.write(
        "count.cpp",
        """
        #include <ATen/Parallel.h>
        #include <atomic>
        extern "C" int used() {
          std::atomic<int> parts{0};
          at::parallel_for(0, 1000, 1, [&](int64_t, int64_t) { ++parts; });
          return parts;
        }
        """,
    )
    code = (
        "import torch, threads; torch.set_num_threads(3); "
        "print('threads:', threads._native.library('threads.count').used())"
    )
    said = workspace.polywheel("run", "--", "python", "-c", code)
    assert "count.cpp makes OpenMP calls" in said and "threads: 3" in said


def test_clangd_reads_the_database(sample):
    project = sample("tiny")
    project.polywheel("compile")
    said = project.run(need("clangd"), "--check=csrc/module.c", "--check-lines=1")
    assert "Loaded compilation database" in said and "0 errors" in said
