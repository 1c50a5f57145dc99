"""Says when a build belongs to torch's own builder, so that switching breaks nobody's install."""

from __future__ import annotations

import base64
import hashlib
import importlib
import os
import re
import shlex
import shutil
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Mapping
from types import ModuleType
from typing import Any

from setuptools.extension import Library

from polywheel._base.context import Context
from polywheel._envs import packages

MODULE = "torch.utils.cpp_extension"
SWITCH = "POLYWHEEL_DROP_IN"

_FILE = "torch/utils/cpp_extension.py"
_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".cu", ".hip")
# The local versions of torch's own builds, of builds from its sources, and of NVIDIA's images.
_UPSTREAM_BUILD = re.compile(r"|(cpu|cu\d|rocm\d|xpu|git|debian|[0-9a-f]{7}).*")
_UPSTREAM_HOMES = {"CUDA", "CUDNN", "HIP", "ROCM", "SYCL", "WINDOWS_CUDA"}
# These leave torch's files alone, and patch it as it is imported.
_PATCHING_PACKAGES = ("xmlir", "torch-xmlir", "torchada")
_COMPILER_METHODS = {"compile", "_compile", "link", "link_shared_object", "spawn"}
_COMMANDS = ("compiler_so", "compiler_so_cxx", "linker_so", "linker_so_cxx")
_VARIABLES = ("CC", "CXX", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS")
_TAKES_A_VALUE = re.compile(
    r"-X\w+|-[BDILTUlux]|-z|-mllvm|--param|--sysroot|-i(system|nclude|macros|quote|dirafter)"
)


def torch_module() -> ModuleType:
    return importlib.import_module(MODULE)


def configured(name: str) -> list[str]:
    return shlex.split(sysconfig.get_config_var(name) or "")


def options_in(words: Iterable[str]) -> Iterator[tuple[str, ...]]:
    """Yield each word of a command, with the next one if that is its value."""
    rest = iter(words)
    for word in rest:
        yield (word, next(rest, "")) if _TAKES_A_VALUE.fullmatch(word) else (word,)


def usual_options(env: Mapping[str, str]) -> set[tuple[str, ...]]:
    """Return what setuptools puts into its commands. Any other is a subclass's, or LDSHARED's."""
    names = (*_VARIABLES, "CCSHARED", "LDSHARED", "LDCXXSHARED")
    parts = [*(shlex.split(env.get(name, "")) for name in _VARIABLES), *map(configured, names)]
    return {option for words in parts for option in options_in(words)}


def _is_usual(program: str) -> bool:
    """Say whether it is one of setuptools' compilers, under whatever name."""
    names = (program, *(words[0] for words in usual_options(os.environ) if words[0][:1] != "-"))
    found, *usual = (os.path.realpath(shutil.which(name) or name) for name in names)
    return found in usual


def reason_for_machine(ctx: Context) -> str | None:
    """Return why the engine cannot serve this platform or this torch, if it cannot."""
    if not sys.platform.startswith("linux"):
        return f"its engine does not run on {sys.platform}"
    forced = ctx.switch(SWITCH)
    if forced is not None:
        return None if forced else f"{SWITCH} is off"
    installed = packages.installed(map(ctx.expand, filter(None, sys.path)))
    if "torch" not in installed:
        return None
    nearest = next(filter(os.path.exists, (ctx.store, *ctx.store.parents)))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        return f"polywheel's store, {ctx.store}, cannot be written (set POLYWHEEL_CACHE_DIR)"
    patchers = (f"{name} patches torch" for name in _PATCHING_PACKAGES if name in installed)
    return next(patchers, None) or _patched_in_memory() or _patched_on_disk(installed["torch"])


def _patched_in_memory() -> str | None:
    loaded = vars(sys.modules[MODULE]) if MODULE in sys.modules else {}
    for name, value in loaded.items():
        shapes_builds = re.search(r"Extension$|^_(write|run)_ninja|^_get_\w+_flags$", name)
        origin = getattr(value, "__module__", None) or MODULE
        if shapes_builds and origin != MODULE and not origin.startswith("polywheel."):
            return f"{origin} has replaced torch's {name}"
    return None


def _patched_on_disk(torch: packages.Installed) -> str | None:
    if not _UPSTREAM_BUILD.fullmatch(torch.version.partition("+")[2]):
        return f"torch {torch.version} is a vendor's build"
    file, record = torch.record.parent / _FILE, torch.record / "RECORD"
    if not file.is_file():
        return None
    code = file.read_bytes()
    homes = re.findall(r"^([A-Z_]+)_HOME\b", code.decode(errors="replace"), re.MULTILINE)
    for vendor in sorted(set(homes) - _UPSTREAM_HOMES):
        return f"this torch has a vendor's own support for {vendor}"
    digest = base64.urlsafe_b64encode(hashlib.sha256(code).digest()).rstrip(b"=")
    listed = record.read_bytes() if record.is_file() else b""
    if f"{_FILE},sha256=".encode() in listed and digest not in listed:
        return f"{file} was changed after torch was installed"
    return None


def reason_for_build(extensions: Iterable[Any], compiler: object) -> str | None:
    """Return what this setup.py asks for that the engine does not do, if anything."""
    for method in sorted(_COMPILER_METHODS & set(vars(compiler))):
        return f"setup.py replaces the compiler's {method} method"
    for name in _COMMANDS:
        for program in getattr(compiler, name, [])[:1]:
            if program[0] != "-" and not _is_usual(program):
                return f"the compiler's {name} was set to {program}"
    for extension in extensions:
        if isinstance(extension, Library):
            return f"{extension.name} is a setuptools Library"
        for source in map(os.fspath, extension.sources):
            if not source.endswith(_SUFFIXES):
                kind = "SYCL" if source.endswith(".sycl") else "not C, C++, CUDA or HIP"
                return f"{source} is {kind}"
    return None
