"""What a framework adds to compiles, links and the plugin script."""

from __future__ import annotations

import re

from msgspec.structs import replace

from polywheel._base.context import Context
from polywheel._base.flags import Flags
from polywheel._config.model import ExtensionTable
from polywheel._frameworks.kinds import KINDS
from polywheel._frameworks.model import Contribution, Framework


def contribution(
    ctx: Context,
    framework: Framework,
    name: str,
    table: ExtensionTable,
    device_language: str | None,
) -> Contribution:
    def standard(own: tuple[str, ...]) -> tuple[str, ...]:
        # nvcc warns about a second -std, so ours gives way.
        chosen = any(re.match(r"--?std(=|$)", flag) for flag in own)
        return () if chosen else (f"-std=c++{framework.cxx_standard}",)

    abi = "_GLIBCXX_USE_CXX11_ABI"
    own_abi = any(abi in item for item in (*table.defines, *table.cxx_flags))
    common = Flags(
        system_include_dirs=framework.include_dirs,
        defines=() if own_abi else (f"{abi}={framework.cxx11_abi:d}",),
        cxx_flags=standard(table.cxx_flags),
        cuda_flags=standard(table.cuda_flags),
        hip_flags=standard(table.hip_flags),
        library_dirs=framework.library_dirs,
    )
    own = KINDS[framework.name].contribution(framework, name, table, device_language)
    return replace(own, flags=common + own.flags)


def script_variables(framework: Framework) -> dict[str, str]:
    """Return variables for the plugin script. None names an environment, so runs can be shared."""
    return {
        "POLYWHEEL_FRAMEWORK": framework.name,
        "POLYWHEEL_FRAMEWORK_VERSION": framework.version,
        "POLYWHEEL_FRAMEWORK_INCLUDE_DIRS": ";".join(framework.include_dirs),
        "POLYWHEEL_CXX11_ABI": f"{framework.cxx11_abi:d}",
        "POLYWHEEL_CXX_STANDARD": str(framework.cxx_standard),
    }


def outside(framework: Framework) -> tuple[str, ...]:
    return KINDS[framework.name].OUTSIDE
