"""The driver for gcc and g++."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from polywheel._compile.drivers.base import Driver, FasterCompiler
from polywheel._compile.drivers.probe import Probe, ProbeResult


class Gcc(Driver):
    """gcc, whose command line is the one that `Driver` assumes."""

    name = "gcc"
    out_of_memory_messages = ("Killed signal terminated program", "virtual memory exhausted")
    faster_compiler = FasterCompiler(
        setting='compiler = "clang"',
        variable="POLYWHEEL_COMPILER=clang",
        why="clang keeps the framework's templates instantiated in its precompiled header.",
        saving=0.5,
    )
    # g++ gives the same object from the header's text as from its precompiled form.
    pch_suffix = "gch"

    @classmethod
    def recognise(cls, probe: Probe) -> ProbeResult | None:
        if "__GNUC__" not in probe.macros:
            return None
        version_macros = ("__GNUC__", "__GNUC_MINOR__", "__GNUC_PATCHLEVEL__")
        front_ends = [probe.program_path("cc1"), probe.program_path("cc1plus")]
        return probe.host_result(cls.name, version_macros, front_ends)

    def fixed_flags(self, common: Sequence[str]) -> list[str]:
        # Otherwise gcc reports a header under its real path, and a moved symlink goes unseen.
        return super().fixed_flags([*common, "-fno-canonical-system-headers"])

    def pch_use_flags(self, header: Path, precompiled: Path) -> list[str]:
        # Found through the search path, the precompiled form is used from the moment that it
        # exists, and a compiler cache sees the same plain include before and after.
        include = ["-iquote", str(header.parent), "-include", header.name]
        return [*include, "-Winvalid-pch", "-Wno-error=invalid-pch"]
