"""The driver for clang and clang++."""

from __future__ import annotations

import os
import re
from pathlib import Path

from polywheel._base import store
from polywheel._base.context import Context
from polywheel._base.platforms import Platform
from polywheel._compile.drivers.base import Driver
from polywheel._compile.drivers.probe import Probe, ProbeResult
from polywheel._compile.model import Compiler, Compilers

# A wrapper for gcc's omp.h, which is needed because the binary will use libgomp. It removes the
# `__malloc__(...)` attribute, which clang rejects.
OMP_HEADER = '#define __malloc__(...)\n#include "{path}"\n#undef __malloc__\n'
# Otherwise clang refuses a precompiled header when one of its files was merely touched.
_NO_TIMESTAMPS = ("-Xclang", "-fno-pch-timestamp")


class Clang(Driver):
    """clang. Its OpenMP code cannot run on libgomp, so gcc recompiles sources that use OpenMP."""

    name = "clang"
    out_of_memory_messages = ("unable to execute command: Killed",)
    pch_suffix = "pch"
    pch_is_required = True
    pch_build_flags = ("-fpch-instantiate-templates", *_NO_TIMESTAMPS)

    @classmethod
    def recognise(cls, probe: Probe) -> ProbeResult | None:
        if "__clang__" not in probe.macros:
            return None
        version_macros = ("__clang_major__", "__clang_minor__", "__clang_patchlevel__")
        # With -v, clang prints the command by which it runs its front end.
        front_ends = re.findall(r'^ "([^"]+)" -cc1', probe.empty_compile.errors, re.MULTILINE)
        return probe.host_result(cls.name, version_macros, front_ends)

    def pch_use_flags(self, header: Path, precompiled: Path) -> list[str]:
        return [*_NO_TIMESTAMPS, "-include-pch", str(precompiled)]

    def openmp_fallback(self, compilers: Compilers, language: str) -> Compiler | None:
        return compilers.fallbacks.get(language)

    def openmp_include_flags(self, ctx: Context, fallback: Compiler) -> list[str]:
        folder = store.entry(ctx, "headers", f"omp-{fallback.identity}")
        for include_dir in fallback.include_dirs:
            original = f"{include_dir}/omp.h"
            if os.path.isfile(original):
                # The folder is named by gcc's identity, which stays the same if gcc is moved.
                # The text then changes, and is published again.
                text = OMP_HEADER.format(path=original)
                store.publish_text(ctx, folder / "omp.h", text, "the OpenMP header")
                break
        return ["-idirafter", str(folder)]

    def openmp_test(self, object_file: str) -> list[str]:
        # Only an object that calls LLVM's OpenMP runtime has these symbols.
        return ["grep", "-q", "__kmpc_", object_file]

    def openmp_link_flag(self, compilers: Compilers) -> str:
        # -fopenmp would link LLVM's runtime in addition to the framework's libgomp.
        if compilers.fallbacks:
            return "-lgomp"
        return super().openmp_link_flag(compilers)

    def sanitizer_names(self, platform: Platform) -> list[str]:
        return ["libclang_rt.asan.so", f"libclang_rt.asan-{platform.machine}.so"]
