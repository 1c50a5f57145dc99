"""How to build against Paddle."""

from __future__ import annotations

from polywheel._base.flags import Flags
from polywheel._config.model import ExtensionTable
from polywheel._frameworks.model import Contribution, Framework

VERSION_FILE = "version/__init__.py"
LIBRARY_DIRS = ("base", "libs")
INCLUDE_DIRS = (
    "",
    "third_party",
    "paddle/phi/api/include/compat",
    "paddle/phi/api/include/compat/torch/csrc/api/include",
)
OUTSIDE = ("libpaddle.so", "libphi*.so", "libcommon.so", "libpir.so", "libiomp5.so")
PROBE = """
import paddle
version = paddle.version
builds = [
    ("rocm", paddle.is_compiled_with_rocm(), getattr(version, "hip_version", None)),
    ("cuda", paddle.is_compiled_with_cuda(), version.cuda_version),
    ("xpu", paddle.is_compiled_with_xpu(), None),
]
flavour, _, release = next((build for build in builds if build[1]), ("cpu", True, None))
answer = {
    "version": paddle.__version__,
    "flavour": flavour,
    "flavour_version": release and str(release),
    "cxx11_abi": True,
    "cxx_standard": 17,
    "defines": [],
}
"""

_DEVICE_DEFINES = {("cuda", "cuda"): ("PADDLE_WITH_CUDA",), ("rocm", "hip"): ("PADDLE_WITH_HIP",)}


def contribution(
    framework: Framework, name: str, table: ExtensionTable, device_language: str | None
) -> Contribution:
    defines: tuple[str, ...] = _DEVICE_DEFINES.get((framework.flavour, device_language or ""), ())
    on_device = bool(defines)
    if table.abi != "cpython":
        defines += ("PADDLE_NO_PYTHON",)
    return Contribution(
        flags=Flags(
            defines=("PADDLE_WITH_CUSTOM_KERNEL", *defines),
            cuda_flags=("--expt-relaxed-constexpr", *(("-DEIGEN_USE_GPU", "-DNVCC") * on_device)),
            hip_flags=("-DEIGEN_USE_GPU", "-DEIGEN_USE_HIP") * on_device,
            # Ops use symbols of the libraries that libpaddle needs, and perhaps none of its own.
            link_flags=("-Wl,--push-state,--no-as-needed,-lpaddle,--pop-state",),
        ),
        module_defines=(f"PADDLE_EXTENSION_NAME={name.rpartition('.')[2]}",),
        precompile=("paddle/extension.h",),
        stable_abi=None,
    )
