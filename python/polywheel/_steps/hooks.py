"""Calls the functions of a project's hooks file, each in the build environment's Python."""

from __future__ import annotations

import ast
import json
from pathlib import Path

from polywheel._base import files, process, state
from polywheel._base.context import Context
from polywheel._base.errors import BuildError, ConfigError, near_match
from polywheel._plan.model import Target
from polywheel._steps.step import running

HOOKS = ("after_fetch", "before_plugin", "after_compile", "after_develop")
_RUNNER = Path(__file__).with_name("hook_runner.py")


def added_files(target: Target) -> Path:
    """Return the folder, laid out as the wheel's root, in which hooks put files to ship."""
    return target.work / "hook-files"


def call(ctx: Context, target: Target, hook: str) -> dict[str, str]:
    """Run a hook if the project defines it, and return the variables that it set."""
    name = target.project.settings.hooks
    if not name:
        return {}
    path = ctx.expand(name, target.project.root)
    if _mentioned(path).isdisjoint((hook, "*")):
        return {}
    build = {
        "target": target.id,
        "backend": target.backend.name,
        "archs": [arch.name for arch in target.backend.archs],
        "features": [feature.name for feature in target.features if feature.enabled],
        "editable": target.mode.editable,
        "debug": target.graph.debug,
        "root": target.project.root,
        "python": target.environment.python,
        "files": added_files(target),
        "toolchains": {tool.name: tool.root for tool in target.toolchains},
        "plugin_outs": [run.out for run in target.plugin_runs],
        "modules": {module.name: module.file for module in target.modules},
    }
    exchange = target.work / "hook.json"
    with running(ctx, hook, target.id, target.work) as step:
        step.starting("hooks run on every build")
        added_files(target).mkdir(exist_ok=True)
        state.save(exchange, build)
        process.run(
            step.ctx.with_env(target.variables),
            [target.environment.python, "-B", _RUNNER, path, hook, exchange],
            cwd=target.project.root,
            what=f"the hook {hook} in {name}",
            hint="a hook's error stops the build; correct the hook",
        )
        variables = json.loads(exchange.read_text()).get("env")
        files.remove(exchange)
        if variables is None:
            raise BuildError(f"the hook {hook} ended its process", hint="let it return")
        return dict(variables)


def _mentioned(path: Path) -> set[str]:
    """Return every name that the file may bind, so that most absent hooks cost no process."""
    try:
        tree = ast.parse(path.read_bytes(), str(path))
    except (OSError, SyntaxError, ValueError) as error:
        raise ConfigError(
            f"tool.polywheel.hooks: cannot read {path}: {error}", hint="correct the file or the key"
        ) from None
    names = {node.name for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)}
    names |= {node.asname or node.name for node in ast.walk(tree) if isinstance(node, ast.alias)}
    names |= {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    for name in (node.name for node in tree.body if isinstance(node, ast.FunctionDef)):
        if name.startswith(("before_", "after_")) and name not in HOOKS:
            raise ConfigError(
                f"{path} defines {name}, which is no hook{near_match(name, HOOKS)}",
                hint=f"the hooks are {', '.join(HOOKS)}",
            )
    return names
