"""How to build against torch."""

from __future__ import annotations

import re

from polywheel._base.errors import ConfigError
from polywheel._base.flags import Flags
from polywheel._config.model import ExtensionTable
from polywheel._frameworks.model import Contribution, Framework

VERSION_FILE = "version.py"
LIBRARY_DIRS = ("lib",)
INCLUDE_DIRS = ("", "torch/csrc/api/include")
OUTSIDE = ("libtorch*.so", "libc10*.so", "libshm.so", "libcaffe2_nvrtc.so", "libgomp*.so*")
PROBE = """
import re, torch
version = torch.version
builds = [("rocm", version.hip), ("cuda", version.cuda), ("sycl", getattr(version, "xpu", None))]
flavour, release = next((build for build in builds if build[1]), ("cpu", None))
with open(os.path.join(torch.__path__[0], "utils", "cpp_extension.py"), encoding="utf-8") as file:
    standards = re.findall(r"-std=c\\+\\+(\\d\\d)", file.read())
names = ["PYBIND11_COMPILER_TYPE", "PYBIND11_STDLIB", "PYBIND11_BUILD_ABI"]
values = {name: getattr(torch._C, "_" + name, None) for name in names}
answer = {
    "version": str(torch.__version__),
    "flavour": flavour,
    "flavour_version": release and str(release),
    "cxx11_abi": bool(torch._C._GLIBCXX_USE_CXX11_ABI),
    "cxx_standard": int(max(standards, key=standards.count, default=17)),
    "defines": ['%s="%s"' % pair for pair in values.items() if pair[1] is not None],
}
"""

_UMBRELLAS = ("torch/extension.h", "torch/torch.h", "torch/script.h", "torch/all.h", "ATen/ATen.h")
_NVCC = (
    "-D__CUDA_NO_HALF_OPERATORS__",
    "-D__CUDA_NO_HALF_CONVERSIONS__",
    "-D__CUDA_NO_BFLOAT16_CONVERSIONS__",
    "-D__CUDA_NO_HALF2_OPERATORS__",
    "--expt-relaxed-constexpr",
)
_HIP = ("__HIP_PLATFORM_AMD__=1", "USE_ROCM=1", "HIPBLAS_V2")
_HIPCC = (
    "-DCUDA_HAS_FP16=1",
    "-D__HIP_NO_HALF_OPERATORS__=1",
    "-D__HIP_NO_HALF_CONVERSIONS__=1",
    "-DHIP_ENABLE_WARP_SYNC_BUILTINS=1",
)
_FIRST_STABLE = (2, 9)


def contribution(
    framework: Framework, name: str, table: ExtensionTable, device_language: str | None
) -> Contribution:
    own_target = _own_target(name, table)
    stable = _stable_abi(framework, name, table.stable_abi, own_target)
    # A CPU build has no device libraries, and kernels behind a C header need none.
    on_device = (framework.flavour, device_language) in (("cuda", "cuda"), ("rocm", "hip"))
    defines = list(_HIP) if on_device and device_language == "hip" else []
    if stable:
        libraries = ["torch_cpu", *([f"torch_{device_language}"] if on_device else [])]
        if on_device:
            defines.append("USE_CUDA")  # It declares the stream functions, for HIP too.
        if own_target is None:
            defines.append(f"TORCH_TARGET_VERSION={stable[0] << 56 | stable[1] << 48:#018x}")
    else:
        libraries = ["c10", "torch", "torch_cpu"]
        if table.abi == "cpython":
            libraries.append("torch_python")
        if on_device:
            libraries += [f"c10_{device_language}", f"torch_{device_language}"]
        defines += ["TORCH_API_INCLUDE_EXTENSION_H", *framework.defines]
    return Contribution(
        flags=Flags(
            defines=tuple(defines),
            cuda_flags=_NVCC,
            hip_flags=_HIPCC if framework.flavour == "rocm" else (),
            libraries=tuple(libraries),
        ),
        module_defines=(f"TORCH_EXTENSION_NAME={name.rpartition('.')[2]}",),
        precompile=() if stable else _UMBRELLAS,
        stable_abi=f"{stable[0]}.{stable[1]}" if stable else None,
    )


def _own_target(name: str, table: ExtensionTable) -> tuple[int, int] | None:
    """Return the release that the user's own TORCH_TARGET_VERSION names."""
    given = (*table.defines, *table.cxx_flags, *table.cuda_flags, *table.hip_flags)
    for item in given:
        found = re.fullmatch(r"(?:-D\s*)?TORCH_TARGET_VERSION=(.*)", item)
        if found is None:
            continue
        text = re.sub(r"(?i)(?<=[0-9a-f])u?l{0,2}\b|[\s()']", "", found[1])
        if re.fullmatch(r"(?i)0x[0-9a-f]+|[1-9][0-9]*", text):
            return int(text, 0) >> 56, int(text, 0) >> 48 & 0xFF
        parts = re.fullmatch(r"(?:0\+)?(\d+)<<56[|+](?:0\+)?(\d+)<<48", text)
        parts = parts or re.fullmatch(r"TORCH_VERSION_(\d+)_(\d+)_\d+", text)
        if parts:
            return int(parts[1]), int(parts[2])
        raise ConfigError(
            f"extension {name} sets TORCH_TARGET_VERSION={found[1]}, which names no release",
            hint='remove it, and write stable-abi = "2.10"',
        )
    return None


def _stable_abi(
    framework: Framework, name: str, setting: str | None, own: tuple[int, int] | None
) -> tuple[int, int] | None:
    target = own if setting is None else _release(setting)
    if setting is None and target is None:
        return None
    hint = 'write the oldest torch to serve, 2.9 or later, as in stable-abi = "2.10"'
    if target is None or target < _FIRST_STABLE:
        shown = setting or "{}.{}".format(*target or ())
        raise ConfigError(f"extension {name}: torch {shown} has no stable ABI", hint=hint)
    if own and own != target:
        raise ConfigError(
            f"extension {name} has stable-abi {setting} and a TORCH_TARGET_VERSION for "
            f"{own[0]}.{own[1]}",
            hint="remove the macro; stable-abi sets it",
        )
    if target > (_release(framework.version) or target):
        raise ConfigError(
            f"extension {name} targets the stable ABI of torch {target[0]}.{target[1]}, "
            f"but is built against {framework.version}",
            hint="build against that release or a later one",
        )
    return target


def _release(version: str) -> tuple[int, int] | None:
    found = re.match(r"(\d+)\.(\d+)", version.strip())
    return (int(found[1]), int(found[2])) if found else None
