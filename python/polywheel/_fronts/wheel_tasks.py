"""The `audit` and `index` tasks."""

from __future__ import annotations

import re
from pathlib import Path

from invoke.context import Context as InvokeContext
from invoke.tasks import task

from polywheel._base.context import Context
from polywheel._base.errors import AuditError, ConfigError
from polywheel._fronts.boundary import boundary, optional_project


@task(
    auto_shortflags=False,
    iterable=["also", "outside", "arch"],
    help={
        "wheel": "A wheel, a folder of wheels, or a quoted pattern.",
        "also": "Another one. The `polywheel` command takes them without this flag.",
        "manylinux": "The newest glibc that it may need, such as 2_28.",
        "size_budget": "The most that it may weigh, such as 100MB.",
        "outside": "A pattern of libraries that it deliberately does not ship.",
        "arch": "Archs whose device code must be in it.",
        "stable_abi": "Require that it uses only torch's stable ABI.",
    },
)
def audit(
    _: InvokeContext,
    wheel: str,
    also: list[str] | None = None,
    manylinux: str | None = None,
    size_budget: str | None = None,
    outside: list[str] | None = None,
    arch: list[str] | None = None,
    stable_abi: bool = False,
) -> None:
    """Check that any wheel's tags, libraries, device code and RECORD are true."""
    with boundary() as ctx:
        from polywheel._wheels.audit.wheel_file import Demands, audit_file

        archs = tuple(re.findall(r"[^\s,;]+", " ".join(arch or ())))
        demands = Demands(manylinux, size_budget, tuple(outside or ()), archs, stable_abi)
        failures = []
        for path in [path for text in (wheel, *(also or ())) for path in _wheels_named(ctx, text)]:
            try:
                verdict = audit_file(ctx, path, demands)
            except AuditError as error:
                failures.append(error)
                continue
            print(f"{path.name}: passed")
            print(f"  platform: {verdict.platform or 'it holds no Linux library or program'}")
            if verdict.outside:
                print(f"  needs from elsewhere: {', '.join(verdict.outside)}")
            if verdict.device_code:
                print(f"  device code: {', '.join(verdict.device_code)}")
        if len(failures) > 1:
            lines = [line for error in failures for line in str(error).splitlines()]
            raise AuditError(f"{len(failures)} wheels fail the audit", details=lines)
        if failures:
            raise failures[0]


@task(
    auto_shortflags=False,
    help={
        "dist": "The folder of wheels. The default is the project's dist/.",
        "out": "Where to write. The default is index/ in that folder.",
    },
)
def index(_: InvokeContext, dist: str | None = None, out: str | None = None) -> None:
    """Write static package indexes that pip and uv install from."""
    with boundary() as ctx:
        from polywheel._wheels.index import FOLDER, write_indexes

        ctx, project = optional_project(ctx)
        folder = project.dist if project and not dist else ctx.expand(dist or "dist")
        written = write_indexes(ctx, folder, ctx.expand(out) if out else folder / FOLDER)
        for path, count in written.items():
            print(f"{path}: {count} wheel{'s' * (count != 1)}")


def with_several_wheels(argv: list[str]) -> list[str]:
    """Let a shell expand `audit dist/*.whl`. An invoke task has a fixed number of arguments."""
    if argv[1:2] != ["audit"]:
        return argv
    wheels = [at for at, word in enumerate(argv) if word.endswith(".whl") and word[0] != "-"]
    more = {at for at in wheels[1:] if argv[at - 1] != "--also"}
    return [f"--also={word}" if at in more else word for at, word in enumerate(argv)]


def _wheels_named(ctx: Context, text: str) -> list[Path]:
    from polywheel._base import globs

    path = ctx.expand(text)
    root, pattern = (path, "*.whl") if path.is_dir() else (Path.cwd(), text)
    found = globs.expand(root, pattern)
    if not found:
        raise ConfigError(f"there is no wheel at {text}", hint="give the path of a .whl file")
    return [root / name for name in found]


TASKS = [audit, index]
