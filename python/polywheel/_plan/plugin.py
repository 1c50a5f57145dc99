"""Plans the runs of the plugin script."""

from __future__ import annotations

import os
import re
import shlex
from pathlib import Path

from polywheel._backends.model import Arch
from polywheel._backends.prebuilt import prebuilt_plugin
from polywheel._base.context import Context
from polywheel._base.state import key_of
from polywheel._frameworks.flags import script_variables
from polywheel._plan import build_files
from polywheel._plan.facts import Facts
from polywheel._plan.model import PluginRun


def build_variables(facts: Facts, archs: tuple[Arch, ...]) -> dict[str, str]:
    """Return what every script of the project is told about the build."""
    options = facts.options
    return facts.exported | {
        "POLYWHEEL_BACKEND": facts.backend.name,
        "POLYWHEEL_ARCHS": ";".join(name for arch in archs for name in arch.spellings),
        "POLYWHEEL_DEBUG": str(int(options.debug or bool(options.sanitize))),
        "POLYWHEEL_SANITIZE": options.sanitize or "",
        "POLYWHEEL_EDITABLE": str(int(options.editable)),
        "POLYWHEEL_HOST_ONLY": str(int(facts.backend.host_only)),
    }


def python_variables(facts: Facts) -> dict[str, str]:
    python = facts.cell.python
    return {
        "POLYWHEEL_PYTHON": str(facts.environment.python),
        "POLYWHEEL_PYTHON_INCLUDE_DIRS": ";".join(python.include_dirs),
        "POLYWHEEL_PYTHON_EXT_SUFFIX": python.ext_suffix,
    }


def plan_runs(ctx: Context, facts: Facts, layout: str, shared: Path) -> tuple[PluginRun, ...]:
    project, backend = facts.project, facts.backend
    plugin = project.settings.plugin
    if not plugin or backend.name not in (plugin.backends or set(project.settings.backends)):
        return ()
    reads = build_files.reads(ctx, project, plugin)
    prebuilt = prebuilt_plugin(
        ctx, project, backend.name, facts.toolchains, facts.environment, facts.framework
    )
    axes: dict[str, str] = {}
    identities = {
        "the C compiler": facts.compilers.c.identity,
        "the C++ compiler": facts.compilers.cxx.identity,
        "the SDK": backend.identity,
        "build-requires": key_of(_installed_tools(facts)),
        **{f"toolchain {tool.name}": tool.identity for tool in facts.toolchains},
        **{name: key_of(ctx.env[name]) for name in reads.variables if ctx.value(name)},
    }
    if "python" in reads.axes:
        axes |= python_variables(facts)
    if "framework" in reads.axes and facts.framework:
        axes |= script_variables(facts.framework)
        identities["the framework"] = facts.framework.identity
    programs = _programs(ctx.with_env(facts.exported), facts, reads.words)

    runs = []
    apart = layout == "split" and backend.archs
    for archs in [(arch,) for arch in backend.archs] if apart else [backend.archs]:
        options = facts.options
        key = key_of(axes, archs, options.debug, options.sanitize, options.editable)[:8]
        out = shared / "plugin" / f"{archs[0].tag if len(archs) == 1 else 'all'}-{key}" / "out"
        # One run for several CPU levels must suit the lowest, which comes first.
        own = archs[0].variables if len(archs) == 1 or (archs and not backend.needs_device) else {}
        variables = build_variables(facts, archs) | axes | own | _flags(ctx, facts, own)
        variables["POLYWHEEL_PLUGIN_OUT"] = str(out)
        variables["POLYWHEEL_PLUGIN_WORK"] = str(out.with_name("work"))
        outputs = tuple(out / os.path.normpath(name) for name in plugin.outputs)
        runs.append(PluginRun(archs, out, outputs, variables, identities, prebuilt, programs))
    return tuple(runs)


def _flags(ctx: Context, facts: Facts, own: dict[str, str]) -> dict[str, str]:
    """Join our flags, the SDK's, the caller's and the arch's, which nothing may undo."""
    options, root = facts.options, str(facts.project.root)
    linking = [f"-fsanitize={options.sanitize}"] if options.sanitize else []
    if options.debug or options.sanitize:
        compiling = ["-g", "-O0", "-fPIC", *linking]
    else:
        # Scripts split CFLAGS at spaces, and no quoting suits both sh and make.
        plain = shlex.quote(root) == root and "=" not in root
        compiling = ["-O3", "-fPIC", *([f"-ffile-prefix-map={root}=."] if plain else [])]
    return {
        name: " ".join(
            filter(None, [*ours, facts.exported.get(name), ctx.value(name), own.get(name)])
        )
        for name, ours in (("CFLAGS", compiling), ("CXXFLAGS", compiling), ("LDFLAGS", linking))
    }


def _installed_tools(facts: Facts) -> list[str]:
    """Name the build requirements with their versions, alike for every Python."""
    table = facts.project.settings.backends[facts.backend.name]
    asked = (*facts.project.settings.build_requires, *table.build_requires)
    if not asked:
        return []
    names = {re.sub(r"[-.]", "_", re.split(r"[^\w.-]", text.lower())[0]) for text in asked}
    installed = [
        entry
        for folder in facts.environment.site_dirs
        if folder.is_dir()
        for entry in os.listdir(folder)
        if entry.endswith(".dist-info") and entry.lower().split("-")[0] in names
    ]
    return [*asked, *sorted(installed)]


def _programs(ctx: Context, facts: Facts, words: frozenset[str]) -> tuple[Path, ...]:
    found: dict[str, Path | None] = {}
    own = [str(folder) for folder in facts.environment.bin_dirs]
    for folder in (*own, *ctx.env.get("PATH", "").split(os.pathsep)):
        if os.path.isabs(folder) and os.path.isdir(folder) and os.access(folder, os.R_OK):
            for name in words.intersection(os.listdir(folder)):
                # The environment's own programs are told apart by their versions.
                found.setdefault(name, None if folder in own else Path(folder, name))
    paths = filter(None, found.values())
    return tuple(sorted(path for path in paths if path.is_file() and os.access(path, os.R_OK)))
