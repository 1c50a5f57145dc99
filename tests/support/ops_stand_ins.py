"""Builds what polywheel-ops needs and no registry serves. The sources are in stand_ins/."""

import shutil
import subprocess
from pathlib import Path

STAND_INS = Path(__file__).with_name("stand_ins")


def shared_library(output, *arguments):
    output.parent.mkdir(parents=True, exist_ok=True)
    soname = f"-Wl,-soname,{output.name}"
    subprocess.run(["g++", "-shared", "-fPIC", soname, *arguments, "-o", output], check=True)
    return output


def mooncake(folder):
    """Return the variables that name a stand-in Mooncake. Its one master is `stand-in`."""
    source = STAND_INS / "mooncake"
    shared_library(folder / "libmooncake_store.so", source / "store.cpp")
    return {"MOONCAKE_INCLUDE_DIR": str(source), "MOONCAKE_LIB_DIR": str(folder)}


def kunlunxin(folder):
    """Return the variables that name a stand-in XTDK and XRE, whose kernels run on the CPU."""
    shutil.copytree(STAND_INS / "xpu", folder)
    xre = folder / "xre"
    shared_library(xre / "so/libxpucuda.so", f"-I{xre}/include", folder / "runtime.cpp")
    return {"CLANG_PATH": str(folder / "xtdk"), "XRE_PATH": str(xre)}
