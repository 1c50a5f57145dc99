"""Runs the fetch and compile steps for the extensions of a setup.py."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from polywheel._backends.flavour import check_flavour
from polywheel._backends.resolve import backend_query
from polywheel._base import files
from polywheel._base.context import Context
from polywheel._base.errors import SdkError
from polywheel._base.locks import locked
from polywheel._base.state import key_of
from polywheel._compile.compilers import CACHES, identify, words_of
from polywheel._compile.model import Compilers
from polywheel._config.backend_tables import BackendTable
from polywheel._config.model import ExtensionTable, Project, Settings
from polywheel._frameworks.model import Framework
from polywheel._fronts.dropin.binaries import binary_of, names_its_archs, needs_toolkit, relative
from polywheel._fronts.dropin.surroundings import TORCH, gpu_backend, with_torch
from polywheel._fronts.pip.isolation import admits, check_same, copies_of
from polywheel._plan import matrix
from polywheel._plan.model import Options, Target
from polywheel._plan.targets import plan_target
from polywheel._steps import work_area
from polywheel._steps.compile import compile_target
from polywheel._steps.fetch import fetch

# Where pip, build and uv unpack or clone a project for one build.
_THROWAWAY = re.compile(r"/(pip-(install|req-build|wheel)-|build-via-sdist-|sdists-v\d|git-v\d)")


def build(ctx: Context, command: Any, extensions: Sequence[Any]) -> None:
    """Leave each extension where setuptools expects it."""
    for extension in extensions:  # An optional one that fails must not ship its last binary.
        files.remove(Path(command.get_ext_fullpath(extension.name)))
    _check_isolation(ctx, command, extensions)
    with with_torch(ctx) as (ctx, torch):
        ctx = _with_torchs_variables(ctx)
        if all(map(names_its_archs, filter(needs_toolkit, command.extensions))):
            # torch never reads these then, so an image's stale list must not stop the build.
            ctx = ctx.with_env({"TORCH_CUDA_ARCH_LIST": "", "PYTORCH_ROCM_ARCH": ""})
        if torch is None and any("torch" in extension.libraries for extension in extensions):
            raise SdkError(
                "this build needs torch, which its environment does not have",
                hint="install torch, or add it to build-system.requires",
            )
        backend = _backend(torch, command.extensions)
        project = _project(ctx, command, backend)
        _check_flavour(ctx, project, backend, torch, extensions)
        in_use = project.work.parent.with_name(f"{project.work.parent.name}.lock")
        kept_in_store = project.work.is_relative_to(ctx.store)
        with locked(ctx, in_use, project.name) if kept_in_store else work_area.held(ctx, project):
            target = _plan(ctx, project, command, extensions)
            compile_target(ctx, target)
            for extension, binary in zip(extensions, target.graph.binaries, strict=True):
                # A running Python may have the old file mapped, so it is replaced, not rewritten.
                with files.replacing(Path(command.get_ext_fullpath(extension.name))) as scratch:
                    shutil.copy(binary.output, scratch)


def _check_isolation(ctx: Context, command: Any, extensions: Sequence[Any]) -> None:
    def serves_any_torch(extension: Any) -> bool:
        settings = repr((extension.define_macros, extension.extra_compile_args))
        return "torch" not in extension.libraries or "TORCH_TARGET_VERSION" in settings

    copies = copies_of(ctx, TORCH)
    stays = copies.hidden and admits(command.distribution.install_requires or (), copies.hidden)
    if stays and not all(map(serves_any_torch, extensions)):
        check_same(copies)


def _with_torchs_variables(ctx: Context) -> Context:
    """Give torch's variables their meaning, unless one of ours says otherwise."""
    if ctx.value("TORCH_NO_COMPILER_WRAPPER") and not ctx.value("POLYWHEEL_COMPILER_CACHE"):
        ctx = ctx.with_env({"POLYWHEEL_COMPILER_CACHE": "none"})
    for name in ("MAX_JOBS", "NVCC_THREADS"):  # torch takes any text there, and 0 for no limit.
        if (text := ctx.value(name)) and not re.fullmatch(r"0*[1-9][0-9]{0,8}", text):
            ctx.report.warn(f"{name}={text} is not a positive number, so the machine decides")
            ctx = ctx.with_env({name: ""})
    host = [word for word in words_of(ctx, "CC") if os.path.basename(word) not in CACHES]
    if host and not any(map(ctx.value, ("CXX", "CUDAHOSTCXX", "NVCC_CCBIN"))):
        ctx = ctx.with_env({"CUDAHOSTCXX": host[0]})
    return ctx


def _backend(torch: Framework | None, extensions: Sequence[Any]) -> str:
    sources = [os.fspath(source) for extension in extensions for source in extension.sources]
    if any(source.endswith(".hip") for source in sources):
        return "rocm"
    return gpu_backend(torch) if any(map(needs_toolkit, extensions)) else "cpu"


def _project(ctx: Context, command: Any, backend: str) -> Project:
    """Keep the work in the store when the sources' own folder will not last, or is read-only."""
    root, name = Path.cwd(), command.distribution.get_name()
    folder = root / "build" / "polywheel"
    if _THROWAWAY.search(str(root)) or not os.access(root, os.W_OK):
        folder = ctx.store / "dropin" / key_of(name) / "polywheel"
    settings = Settings(backends={backend: BackendTable()})
    return Project(
        root=root,
        name=name,
        work=folder,
        lock_folder=folder,
        settings=settings,
        pyproject={"project": {"name": name}},
    )


def _check_flavour(
    ctx: Context, project: Project, backend: str, torch: Framework | None, extensions: Sequence[Any]
) -> None:
    tables = {
        extension.name: ExtensionTable(
            sources=relative(project.root, extension.sources),
            include_dirs=relative(project.root, extension.include_dirs),
        )
        for extension in filter(needs_toolkit, extensions)
    }
    described = replace(project, settings=Settings(extensions=tables))
    check_flavour(backend_query(ctx, project, backend, torch), described)


def _plan(ctx: Context, project: Project, command: Any, extensions: Sequence[Any]) -> Target:
    jobs = None if isinstance(command.parallel, bool) else command.parallel or None
    found = copies_of(ctx, TORCH).visible
    frameworks = (f"{TORCH}=={found.version}",) if found else ()
    options = Options(frameworks=frameworks, jobs=jobs, pip=True)
    (cell,) = matrix.cells(ctx, project, options)
    if len(extensions) < len(command.extensions):
        cell = replace(cell, id=f"{cell.id}-{extensions[0].name}")
    work_area.claim(project, cell.backend)
    # A fetch records its pins in the project's folder, which for a setup.py is not ours to fill.
    fetched = fetch(ctx, project, options, cell)
    target = plan_target(ctx, project, options, cell, *fetched)
    binaries = tuple(binary_of(ctx, target, command, extension) for extension in extensions)
    # The notes name the default archs, which the project's own flags replace.
    if not any(map(names_its_archs, extensions)):
        for note in target.backend.notes:
            ctx.report.note(note)
    graph = replace(
        target.graph,
        binaries=binaries,
        compilers=_with_named_nvcc(ctx, target.graph.compilers),
        frozen_dirs=target.framework.include_dirs if target.framework else (),
    )
    return replace(target, graph=graph)


def _with_named_nvcc(ctx: Context, compilers: Compilers) -> Compilers:
    words, device = words_of(ctx, "PYTORCH_NVCC"), compilers.device
    if not words or not device:
        return compilers
    named = identify(ctx, words, "PYTORCH_NVCC")
    named = replace(named, identity=key_of(named.identity, device.compiler.identity))
    return replace(compilers, device=replace(device, compiler=named))
