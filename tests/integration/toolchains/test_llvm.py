import platform
from pathlib import Path

import pytest


@pytest.mark.skipif(platform.machine() != "x86_64", reason="on aarch64 it is the vendor's archive")
def test_ascend_gets_a_real_upstream_llvm_and_is_told_so(fetcher):
    (fetcher.root / "pyproject.toml").unlink()
    output = fetcher.polywheel("fetch-llvm", "--backend", "ascend")
    for fact in (
        "upstream release",
        "not the vendor's commit",
        "Triton fork",
        "a url and a sha256",
    ):
        assert fact in output
    programs = Path(output.splitlines()[-1]) / "bin"

    fetcher.write(
        "sum.mlir",
        """
        func.func @sum() -> i32 {
          %a = arith.constant 20 : i32
          %b = arith.constant 22 : i32
          %c = arith.addi %a, %b : i32
          return %c : i32
        }
        """,
    )
    assert "constant 42" in fetcher.run(programs / "mlir-opt", "--canonicalize", "sum.mlir")
    fetcher.write("main.cpp", "#include <iostream>\nint main() { std::cout << __clang_major__; }")
    fetcher.run(programs / "clang++", "main.cpp", "-o", "main")
    assert fetcher.run("./main") == "20"

    again = fetcher.polywheel("fetch-llvm", "--backend=ascend", "--locked", POLYWHEEL_OFFLINE=1)
    assert "upstream release" in again and again.splitlines()[-1] == str(programs.parent)
    assert "intact" in fetcher.polywheel("cache.verify")
