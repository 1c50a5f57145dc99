"""Plans the shared libraries of a target: its extensions, and its kernel libraries."""

from __future__ import annotations

import os
import re
from pathlib import Path

from msgspec.structs import replace

from polywheel._base import globs
from polywheel._base.context import Context
from polywheel._base.errors import ConfigError, SdkError
from polywheel._base.flags import Flags
from polywheel._base.state import key_of
from polywheel._compile.compilers import default_flags, environment_flags
from polywheel._compile.model import Binary
from polywheel._config.model import ExtensionTable, ExtensionVariant
from polywheel._config.paths import table_flags, tidy
from polywheel._config.table import FlagsTable
from polywheel._frameworks.flags import contribution
from polywheel._frameworks.model import Framework
from polywheel._plan.build_files import generated_folders
from polywheel._plan.facts import Facts
from polywheel._plan.model import KernelLibrary, Module, PluginRun

MAX_SOURCES = 100_000
_ARCHIVE = re.compile(r"\.[ao]$")
_SHARED = re.compile(r"(^|/)lib[^/]*\.so(\.\d+)*$")


class BinaryPlanner:
    def __init__(
        self,
        ctx: Context,
        facts: Facts,
        runs: tuple[PluginRun, ...],
        shared: Path,
        stable_framework: Framework | None,
    ) -> None:
        self._stable_framework = stable_framework
        self._ctx = ctx
        self._facts = facts
        self._runs = runs
        self._shared = shared
        self._root = facts.project.root
        options = facts.options
        cflags = facts.cell.oldest_python.cflags
        self._defaults = default_flags(ctx, cflags, options.debug, options.sanitize)
        self._callers = environment_flags(ctx)
        device = facts.compilers.device
        self._device_runtime = device.link if device else Flags()

    def kernel_libraries(self) -> list[tuple[KernelLibrary, Binary]]:
        """Link each run's archives whole, under one SONAME, so that the loader can pick one."""
        facts = self._facts
        stem = re.sub(r"\W", "_", f"{facts.project.name}_{facts.backend.name}")
        soname = f"lib{stem}_kernels.so"
        planned = []
        for run in self._runs:
            if archives := _named(run, _ARCHIVE):
                arch = run.archs[0] if run.archs else None
                flags = self._defaults + facts.backend.flags + self._device_runtime
                # A sanitizer's runtime is preloaded, and so is undefined at the link.
                strict = Flags(link_flags=() if facts.options.sanitize else ("-Wl,-z,defs",))
                binary = Binary(
                    name=f"{soname} ({arch.name})" if arch else soname,
                    output=run.out.with_name(soname),
                    sources=(),
                    flags=flags + self._plugin_links() + strict + self._callers,
                    link_inputs=_named(run, _SHARED),
                    whole_archives=archives,
                    soname=soname,
                )
                planned.append((KernelLibrary(arch, binary.output), binary))
        return planned

    def extensions(
        self, kernels: tuple[KernelLibrary, ...], tolerant: bool
    ) -> list[tuple[Module, Binary]]:
        """`tolerant` allows for sources that `generate` has yet to write."""
        facts = self._facts
        enabled = {feature.name for feature in facts.features if feature.enabled}
        framework = facts.framework.name if facts.framework else None
        return [
            self._extension(name, table, kernels, tolerant)
            for name, table in facts.project.settings.extensions.items()
            if facts.backend.name in (table.backends or facts.project.settings.backends)
            and (table.sources or facts.backend.name in table.per_backend)
            and (not table.frameworks or framework in table.frameworks)
            and (not table.feature or table.feature in enabled)
        ]

    def _extension(
        self, name: str, table: ExtensionTable, kernels: tuple[KernelLibrary, ...], tolerant: bool
    ) -> tuple[Module, Binary]:
        ctx, facts = self._ctx, self._facts
        variant = table.per_backend.get(facts.backend.name, ExtensionVariant())
        sources = self._sources(name, (*table.sources, *variant.sources), table.exclude, tolerant)
        own = table_flags(ctx, self._root, table) + table_flags(ctx, self._root, variant)
        python = facts.cell.python if table.abi == "cpython" else facts.cell.oldest_python
        if table.abi != "none" and not any(
            Path(d, "Python.h").exists() for d in python.include_dirs
        ):
            raise SdkError(
                f"{name} needs Python.h, and {python.executable} has no development headers",
                hint="install them (python3-dev on Debian), or choose another with --python",
            )
        flags = self._defaults + self._limited_api(name, table, own)
        binary = Binary(name, Path(), sources, flags, python_include_dirs=python.include_dirs)

        framework, stable_abi = facts.framework if table.use_framework else None, None
        if framework:
            device = facts.compilers.device
            on_device = device and any(source.endswith(device.suffixes) for source in sources)
            language = device.language if device and on_device else None
            added = contribution(ctx, framework, name, table, language)
            if added.stable_abi and self._stable_framework:
                framework = self._stable_framework
                added = contribution(ctx, framework, name, table, language)
            flags += added.flags
            stable_abi = added.stable_abi
            binary = replace(
                binary, module_defines=added.module_defines, precompile=added.precompile
            )
        flags += facts.backend.flags
        for feature in facts.features:
            if feature.name == table.feature:
                flags += feature.flags
        inputs: tuple[Path, ...] = ()
        if table.use_plugin and self._runs:
            run = self._runs[0]
            archives = (kernels[0].file,) if kernels else _named(run, _ARCHIVE)
            inputs = archives + _named(run, _SHARED)
            own += self._plugin_headers(run)
            if archives and not kernels:
                own += self._device_runtime + self._plugin_links()

        suffix = {"cpython": python.ext_suffix, "abi3": ".abi3.so", "none": ".so"}[table.abi]
        options = facts.options
        axes = (python.abi_tag, framework and framework.root, facts.backend.archs, inputs)
        folder = self._shared / "lib" / key_of(axes, options.debug, options.sanitize)[:8]
        binary = replace(
            binary,
            output=folder / (name.replace(".", "/") + suffix),
            flags=flags + own + self._callers,
            link_inputs=inputs,
            openmp=table.openmp,
            separable=table.separable,
        )
        return Module(name, binary.output, table.abi, bool(framework), stable_abi), binary

    def _plugin_headers(self, run: PluginRun) -> Flags:
        plugin = self._facts.project.settings.plugin
        assert plugin
        folders = (path.replace("{plugin}", str(run.out)) for path in plugin.include_dirs)
        return Flags(include_dirs=tuple(tidy(self._ctx, self._root, path) for path in folders))

    def _plugin_links(self) -> Flags:
        plugin = self._facts.project.settings.plugin
        assert plugin
        table = FlagsTable(libraries=plugin.libraries, link_flags=plugin.link_flags)
        return table_flags(self._ctx, self._root, table)

    def _limited_api(self, name: str, table: ExtensionTable, own: Flags) -> Flags:
        if table.abi != "abi3":
            return Flags()
        python = self._facts.cell.oldest_python
        if python.abi_tag.endswith("t"):
            raise ConfigError(
                f"{name} is abi3, which a free-threaded Python cannot load",
                hint="leave that Python out with tool.polywheel.matrix.exclude",
            )
        if any(define.startswith("Py_LIMITED_API") for define in own.defines):
            return Flags()
        return Flags(defines=("Py_LIMITED_API=0x{:02X}{:02X}0000".format(*python.version),))

    def _sources(
        self, name: str, patterns: tuple[str, ...], exclude: tuple[str, ...], tolerant: bool
    ) -> tuple[str, ...]:
        skip = generated_folders(self._ctx, self._facts.project)
        found: dict[str, None] = {}
        unmatched = []
        for pattern in patterns:
            if pattern.startswith(("/", "~")):
                pattern = tidy(self._ctx, self._root, pattern)
            paths = globs.expand(self._root, pattern, skip)
            if paths != [os.path.normpath(pattern)]:
                # Editors and archivers leave files such as `._op.cpp` beside the real ones.
                paths = [path for path in paths if not re.search(r"(^|/)\.[_#][^/]*$", path)]
            found |= dict.fromkeys(paths)
            if not paths:
                unmatched.append(pattern)
        where = f'tool.polywheel.extensions."{name}".sources'
        if unmatched and not tolerant:
            raise ConfigError(
                f"{where}: nothing matches {', '.join(unmatched)}",
                hint=f"paths are relative to {self._root}; correct the pattern or remove it",
            )
        if len(found) > MAX_SOURCES:
            raise ConfigError(
                f"{where} names {len(found)} files, and the limit is {MAX_SOURCES}",
                hint="narrow the patterns",
            )
        kept = tuple(sorted(p for p in found if not (exclude and globs.matches(p, exclude))))
        if found and not kept and not tolerant:
            raise ConfigError(f"{where}: `exclude` leaves none of them", hint="narrow `exclude`")
        return kept


def _named(run: PluginRun, kind: re.Pattern[str]) -> tuple[Path, ...]:
    return tuple(path for path in run.outputs if kind.search(path.name))
