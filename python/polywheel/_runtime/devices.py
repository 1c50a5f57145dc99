"""Which processor and GPUs a process can use, and which archs' code runs on them."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False  # Importing typing would take longer than all the rest.
if TYPE_CHECKING:
    from collections.abc import Mapping

_X86_LEVELS = {
    "x86-64": "",
    "x86-64-v2": "cx16 lahf_lm popcnt pni sse4_1 sse4_2 ssse3",
    "x86-64-v3": "avx avx2 bmi1 bmi2 f16c fma abm movbe xsave",
    "x86-64-v4": "avx512f avx512bw avx512cd avx512dq avx512vl",
}
_AMD_GENERIC = {
    "gfx9-generic": "gfx900 gfx902 gfx904 gfx906 gfx909 gfx90c",
    "gfx9-4-generic": "gfx942 gfx950",
    "gfx10-1-generic": "gfx1010 gfx1011 gfx1012 gfx1013",
    "gfx10-3-generic": "gfx1030 gfx1031 gfx1032 gfx1033 gfx1034 gfx1035 gfx1036",
    "gfx11-generic": "gfx1100 gfx1101 gfx1102 gfx1103 gfx1150 gfx1151 gfx1152 gfx1153",
    "gfx12-generic": "gfx1200 gfx1201",
}
_CPUINFO = "/proc/cpuinfo"
_KFD_NODES = "/sys/class/kfd/kfd/topology/nodes"
_ASK_CUDA = """
import ctypes
cuda = ctypes.CDLL("libcuda.so.1")
count, device, major, minor = (ctypes.c_int() for _ in range(4))
if cuda.cuInit(0) == 0 and cuda.cuDeviceGetCount(ctypes.byref(count)) == 0:
    for index in range(count.value):
        cuda.cuDeviceGet(ctypes.byref(device), index)
        cuda.cuDeviceGetAttribute(ctypes.byref(major), 75, device)
        cuda.cuDeviceGetAttribute(ctypes.byref(minor), 76, device)
        print(f"sm_{major.value}{minor.value}")
"""


def cpu_level() -> str:
    """Return the highest x86-64 level that this processor has, or another machine's name."""
    machine = os.uname().machine
    if machine != "x86_64":
        return machine
    try:
        with open(_CPUINFO, "rb") as info:
            flags = next((line for line in info if line.startswith(b"flags")), b"").split()
    except OSError:  # With no /proc, only the baseline is known to be safe.
        flags = []
    best = "x86-64"
    for level, needs in _X86_LEVELS.items():
        if not set(needs.encode().split()).issubset(flags):
            break
        best = level
    return best


def nvidia_gpus(env: Mapping[str, str]) -> list[str]:
    """Return the arch of each visible GPU. CUDA is never started here: that breaks a later fork."""
    visible = env.get("CUDA_VISIBLE_DEVICES")
    if visible is not None and visible.strip()[:1] in ("", "-"):
        return []
    found = _ask_nvml()
    if found is not None and visible is None:
        return found
    if found is not None and len(set(found)) < 2:
        return found[: len((visible or "").split(","))]
    # NVML ignores that variable and numbers GPUs in another order, so only CUDA can tell.
    answer = _ask_cuda(env)
    return _chosen([(name, "") for name in found or []], visible) if answer is None else answer


def _ask_nvml() -> list[str] | None:
    import ctypes

    try:
        nvml = ctypes.CDLL("libnvidia-ml.so.1")
    except OSError:
        return None
    if nvml.nvmlInit_v2():
        return None
    count, major, minor, device = ctypes.c_uint(), ctypes.c_int(), ctypes.c_int(), ctypes.c_void_p()
    found = []
    try:
        if nvml.nvmlDeviceGetCount_v2(ctypes.byref(count)):
            return None
        for index in range(count.value):
            denied = nvml.nvmlDeviceGetHandleByIndex_v2(index, ctypes.byref(device))
            if not denied and not nvml.nvmlDeviceGetCudaComputeCapability(
                device, ctypes.byref(major), ctypes.byref(minor)
            ):
                found.append(f"sm_{major.value}{minor.value}")
    finally:
        nvml.nvmlShutdown()
    return found


def _ask_cuda(env: Mapping[str, str]) -> list[str] | None:
    import ctypes

    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    import subprocess

    argv = [sys.executable, "-I", "-S", "-c", _ASK_CUDA]
    done = subprocess.run(argv, env=env, capture_output=True, text=True)
    return None if done.returncode else done.stdout.split()


def amd_gpus(env: Mapping[str, str]) -> list[str]:
    """Return the arch of each visible GPU, as the kernel's driver lists them."""
    found = []
    for node in sorted(os.listdir(_KFD_NODES) if os.path.isdir(_KFD_NODES) else [], key=int):
        try:
            with open(os.path.join(_KFD_NODES, node, "properties")) as file:
                facts = dict(line.split()[:2] for line in file if " " in line)
        except PermissionError:  # A container may not read the GPUs that it was not given.
            continue
        version = int(facts.get("gfx_target_version", 0))
        if version:
            parts = [version // 10000, version // 100 % 100, version % 100]
            claimed = env.get("HSA_OVERRIDE_GFX_VERSION", "").split(".")
            if len(claimed) == 3 and all(part.isdigit() for part in claimed):
                parts = [int(part) for part in claimed]
            uuid = f"GPU-{int(facts.get('unique_id', 0)):016x}"
            found.append((f"gfx{parts[0]}{parts[1]:x}{parts[2]:x}", uuid))
    names = _chosen(found, env.get("ROCR_VISIBLE_DEVICES"))
    visible = env.get("HIP_VISIBLE_DEVICES", env.get("CUDA_VISIBLE_DEVICES"))
    return _chosen([(name, "") for name in names], visible)


def _chosen(found: list[tuple[str, str]], visible: str | None) -> list[str]:
    """Apply a list of numbers or UUIDs, which ends at the first item that names no GPU."""
    if visible is None:
        return [name for name, _ in found]
    known = {uuid: name for name, uuid in found if uuid}
    known.update((str(index), name) for index, (name, _) in enumerate(found))
    chosen = []
    for item in visible.split(","):
        if item.strip() not in known:
            break
        chosen.append(known[item.strip()])
    return chosen


def visible_devices(backend: str, env: Mapping[str, str]) -> list[str] | None:
    """Return what a backend would run on, or None when there is no way to look."""
    if backend == "cpu":
        return [cpu_level()]
    probe = {"cuda": nvidia_gpus, "rocm": amd_gpus}.get(backend)
    return probe(env) if probe else None


def merit(arch: str, ptx: bool, device: str) -> tuple[int, ...] | None:
    """Rank an arch's code for a device, higher being better. None means that it cannot run."""
    if arch in _X86_LEVELS:
        levels = list(_X86_LEVELS)
        runs = device in levels and levels.index(arch) <= levels.index(device)
        return (levels.index(arch),) if runs else None
    if arch.startswith("sm_") and device.startswith("sm_"):
        built, seen = int(arch[3:].rstrip("af")), int(device[3:])
        same_family = built <= seen and built // 10 == seen // 10
        if arch.endswith("a"):
            return (1, built, 2) if built == seen else None
        if same_family:
            return (1, built, arch.endswith("f"))
        return (0, built, 0) if ptx and built <= seen and not arch.endswith("f") else None
    if device in _AMD_GENERIC.get(arch, "").split():
        return (0,)
    return (1,) if arch == device else None


def best_arch(archs: Mapping[str, bool], devices: list[str]) -> str | None:
    """Return the best arch that serves every device. `archs` says which ones carry PTX."""
    ranked = []
    for arch, ptx in archs.items():
        merits = [merit(arch, ptx, device) for device in devices]
        if merits and None not in merits:
            ranked.append((sorted(each or () for each in merits), arch))
    return max(ranked)[1] if ranked else None
