"""The cpu backend. Its archs, if it has any, are x86-64 levels for the plugin."""

from __future__ import annotations

import re
from collections.abc import Sequence

from msgspec.structs import replace

from polywheel._backends import vendor
from polywheel._backends.archs import ArchError
from polywheel._backends.kind import BackendQuery, Survey
from polywheel._backends.model import Arch, Backend
from polywheel._base.context import Context
from polywheel._compile.model import Compilers
from polywheel._config.backend_tables import BackendTable
from polywheel._sdk import places

_LEVEL = re.compile(r"x86[-_]64|(?:x86[-_]64[-_]?)?v([1-4])")

survey = vendor.survey
wheel_suffix = vendor.wheel_suffix


def parse_archs(table: BackendTable, words: Sequence[str]) -> tuple[Arch, ...]:
    names = set()
    for word in words:
        match = _LEVEL.fullmatch(word.lower())
        if match is None:
            raise ArchError(word, "use x86-64, x86-64-v2, x86-64-v3, x86-64-v4 or native")
        names.add("x86-64" if match[1] in (None, "1") else f"x86-64-v{match[1]}")
    return tuple(Arch(name, name, (name,)) for name in sorted(names))


def devices(ctx: Context, table: BackendTable) -> list[str]:
    from polywheel._runtime.devices import cpu_level

    # On other processors any level will do, as all are dropped.
    return [cpu_level() if places.MACHINE == "x86_64" else "x86-64"]


def complete(
    query: BackendQuery, survey: Survey, backend: Backend, compilers: Compilers
) -> Backend:
    backend = replace(backend, needs_device=False)
    if not backend.archs:
        return backend
    if places.MACHINE != "x86_64":
        note = f"the x86-64 archs of backend cpu do not apply on {places.MACHINE}"
        origins = {key: text for key, text in backend.origins.items() if key != "archs"}
        return replace(backend, archs=(), origins=origins, notes=(*backend.notes, note))
    names = ("CFLAGS", "CXXFLAGS")
    for name in names:
        if "-march=" in query.ctx.env.get(name, ""):
            query.ctx.report.warn(f"the -march in {name} gives way to each arch's own level")
    archs = tuple(
        replace(arch, variables=dict.fromkeys(names, f"-march={arch.name}"))
        for arch in backend.archs
    )
    return replace(backend, archs=archs)
