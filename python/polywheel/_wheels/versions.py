"""Reads a dynamic version from a module's attribute, or from version control."""

from __future__ import annotations

import ast
import importlib.util
import os
import sys
from pathlib import Path
from typing import Any

from polywheel._base import process
from polywheel._base.context import Context
from polywheel._base.errors import ConfigError
from polywheel._config.model import Project

_LONGEST_IMPORT_CHAIN = 8
_EVALUATE = "import runpy, sys; print(repr(runpy.run_path(sys.argv[1])[sys.argv[2]]))"


def attribute_version(ctx: Context, project: Project, attr: str, setuptools: dict[str, Any]) -> str:
    """Read `package.module.NAME` without importing the package, whose extensions are not built."""
    folders = [
        project.root / os.path.dirname(name.rstrip("/")) for name in project.settings.package
    ]
    folders += [project.root / setuptools.get("package-dir", {}).get("", "src"), project.root]
    module, _, name = attr.rpartition(".")
    for _ in range(_LONGEST_IMPORT_CHAIN):
        file = _module_file(folders, module, attr)
        found = _last_binding(file, name)
        if not isinstance(found, ast.ImportFrom):
            break
        package = module if file.name == "__init__.py" else module.rpartition(".")[0]
        module = importlib.util.resolve_name("." * found.level + (found.module or ""), package)
        name = next(alias.name for alias in found.names if (alias.asname or alias.name) == name)
    try:
        value = ast.literal_eval(found if isinstance(found, ast.expr) else "?")
    except (ValueError, SyntaxError):
        done = process.capture(
            ctx,
            [sys.executable, "-B", "-c", _EVALUATE, file, name],
            cwd=project.root,
            what=f"reading {name} from {file}",
            hint=f"assign {name} a plain string, or keep it in a module that runs alone",
        )
        value = ast.literal_eval(done.output.splitlines()[-1])
    return ".".join(map(str, value)) if isinstance(value, tuple | list) else str(value)


def _module_file(folders: list[Path], module: str, attr: str) -> Path:
    path = module.replace(".", "/")
    for folder in folders:
        for file in (folder / path / "__init__.py", folder / f"{path}.py"):
            if file.is_file():
                return file
    raise ConfigError(
        f"the version is to come from {attr}, but module {module} is not in the project",
        hint="correct tool.setuptools.dynamic.version, or list its package in `package`",
    )


def _last_binding(file: Path, name: str) -> ast.expr | ast.ImportFrom | None:
    try:
        statements = ast.parse(file.read_bytes(), str(file)).body
    except SyntaxError as error:
        raise ConfigError(f"cannot read the version: {error}", hint=f"correct {file}") from None
    for node in reversed(statements):
        if isinstance(node, ast.ImportFrom):
            if any((alias.asname or alias.name) == name for alias in node.names):
                return node
        elif isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            if any(isinstance(each, ast.Name) and each.id == name for each in targets):
                return node.value
    return None


def scm_version(ctx: Context, project: Project) -> str:
    """Ask setuptools-scm, which also writes the version file that the project asks it for."""
    from polywheel._plan.wheel_names import escaped

    requires = project.pyproject.get("build-system", {}).get("requires", [])
    asked = [item for item in requires if escaped(item).startswith("setuptools_scm")]
    if not asked and "setuptools_scm" not in project.pyproject.get("tool", {}):
        raise ConfigError(
            "project.version is dynamic, but nothing says where it comes from",
            hint="add `version` to [tool.setuptools.dynamic], or add [tool.setuptools_scm]",
        )
    python = Path(sys.executable)
    if importlib.util.find_spec("setuptools_scm") is None:
        from polywheel._envs import environments, interpreters
        from polywheel._envs.model import EnvironmentSpec

        interpreter = interpreters.find_interpreter(ctx, None)
        request = EnvironmentSpec(interpreter, (*asked, "setuptools-scm>=8.1"))
        python = environments.ensure(ctx, request, ctx.report.detail).python
    done = process.capture(
        ctx,
        [python, "-m", "setuptools_scm", "--force-write-version-files"],
        cwd=project.root,
        what="setuptools-scm",
        hint="build from a checkout with its tags, or set SETUPTOOLS_SCM_PRETEND_VERSION",
    )
    return done.output.split()[-1]
