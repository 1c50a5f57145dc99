"""Expands each `[tool.polywheel.wheels.NAME]` table over its axes."""

from __future__ import annotations

import itertools
import math
import posixpath
import re
from collections.abc import Iterator

from msgspec import Struct

from polywheel._backends.definitions import variable_stem
from polywheel._base.context import Context
from polywheel._base.errors import ConfigError, near_match
from polywheel._config.declared_tables import DeclaredWheel
from polywheel._config.decode import dotted
from polywheel._plan.model import Module, Target
from polywheel._plan.wheel_names import PlannedWheel, escaped, python_tags, series, variant
from polywheel._wheels.declared.templates import NAME, Placeholders

MAX_WHEELS = 1000
_DISTRIBUTION = r"[A-Za-z0-9](?:[A-Za-z0-9._-]*[A-Za-z0-9])?"


class Declared(Struct, frozen=True):
    """One wheel of a table."""

    where: str
    table: DeclaredWheel
    placeholders: Placeholders
    named: PlannedWheel
    version: str
    platform: str | None
    folder: str
    modules: tuple[Module, ...]

    @property
    def name(self) -> str:
        return escaped(self.named.distribution)

    @property
    def file_name(self) -> str:
        """With `*` for a platform that the audit has yet to find."""
        return posixpath.join(self.folder, self.named.file_name(self.version, self.platform or "*"))

    def filled(self, texts: tuple[str, ...]) -> list[str]:
        return [self.placeholders.fill(text, self.where) for text in texts]


def expand(ctx: Context, target: Target, version: str) -> list[Declared]:
    wheels: dict[str, Declared] = {}
    for key, table in target.project.settings.wheels.items():
        for wheel in _of_table(ctx, target, key, table, version):
            first = wheels.setdefault(wheel.file_name, wheel)
            if first is not wheel:
                raise ConfigError(
                    f"{wheel.file_name} would be written twice",
                    details=dict.fromkeys((first.where, wheel.where)),
                    hint="put each axis in `name`, `version`, `platform` or `folder`, as ##AXIS##",
                )
    return list(wheels.values())


def _of_table(
    ctx: Context, target: Target, key: str, table: DeclaredWheel, version: str
) -> Iterator[Declared]:
    where = dotted("tool.polywheel.wheels", key)
    _check_table(target, table, where)
    if table.backends and target.backend.name not in map(str.lower, table.backends):
        return
    shared = _of_target(target, table, version).with_values(
        {name.upper(): text for name, text in table.values.items()}
        | {name.upper(): _option(ctx, name, on) for name, on in table.options.items()}
    )
    for python, *values in itertools.product(table.python or [""], *table.axes.values()):
        known = shared.with_values(dict(zip(map(str.upper, table.axes), values, strict=True)))
        if python:
            known = known.with_values(_of_python("cp" + python.replace(".", "")))
        if known.hold(table.when, f"{where}.when"):
            yield _one(target, key, table, known, where)


def _one(
    target: Target, key: str, table: DeclaredWheel, known: Placeholders, where: str
) -> Declared:
    modules = _modules(target, [known.fill(name, where) for name in table.extensions], known, where)
    if table.python:
        abi = known.values["PYTHON_TAG"]
        tags = abi.rstrip("t"), abi if table.abi in (None, "cpython") else str(table.abi)
    else:
        tags = python_tags(target, {table.abi} if table.abi else {module.abi for module in modules})
        if tags[1] != "none":
            known = known.with_values(_of_python(tags[0] if tags[1] == "abi3" else tags[1]))
    name = known.fill(table.name or key, f"{where}.name")
    version = _normal(known.fill(table.version or "##VERSION##", f"{where}.version"), where)
    known = known.with_values({"NAME": name, "VERSION": version})
    platform = ".".join(sorted(known.fill(table.platform or "", f"{where}.platform").split(".")))
    folder = posixpath.normpath(known.fill(table.folder, f"{where}.folder"))
    for field, text, pattern, wanted in (
        ("name", name, _DISTRIBUTION, "letters, digits, `.`, `_` and `-`"),
        ("platform", platform, r"(?:[a-z0-9_]+(?:\.[a-z0-9_]+)*)?", "a tag such as win_amd64"),
        ("folder", folder, r"(?!/|\.\.(?:/|$)).*", "a relative path inside dist/"),
    ):
        if not re.fullmatch(pattern, text):
            raise ConfigError(f"{where}.{field} gives {text!r}", hint=f"it takes {wanted}")
    host = "host" if target.backend.host_only and "BACKEND" in known.values else ""
    named = PlannedWheel("single", name, ".".join(filter(None, (host, variant(target)))), *tags)
    folder = "" if folder == "." else folder
    return Declared(where, table, known, named, version, platform or None, folder, modules)


def _check_table(target: Target, table: DeclaredWheel, where: str) -> None:
    names = [name.upper() for name in (*table.axes, *table.values, *table.options)]
    backends = target.project.settings.backends
    count = math.prod(map(len, (table.python or [""], *table.axes.values())))
    problems = [
        *(f"{name!r} cannot name a placeholder" for name in names if not re.fullmatch(NAME, name)),
        *(f"{name} is defined twice" for name in sorted(set(names)) if names.count(name) > 1),
        *(f"axis {name} has no values" for name, values in table.axes.items() if not values),
        *(
            f"python has {text!r}, which is not a version such as 3.12 or 3.13t"
            for text in table.python
            if not re.fullmatch(r"3\.[0-9]{1,2}t?", text)
        ),
        *(
            f"backend {name} is not configured{near_match(name, backends)}"
            for name in table.backends
            if name.lower() not in backends
        ),
    ]
    if table.python and table.extensions:
        problems.append("`extensions` are built for tool.polywheel.python, so leave `python` out")
    if count > MAX_WHEELS:
        problems.append(f"its axes give {count} wheels, and the limit is {MAX_WHEELS}")
    if problems:
        raise ConfigError(f"{where} cannot be used", details=problems, hint="correct the table")


def _of_target(target: Target, table: DeclaredWheel, version: str) -> Placeholders:
    """A wheel that several targets write is told nothing that differs between them."""
    settings = target.project.settings
    values = {"PROJECT": target.project.name, "VERSION": version}
    values |= {
        f"FEATURE_{variable_stem(feature.name)}": str(int(feature.enabled))
        for feature in target.features
    }
    of_backend = {"BACKEND": target.backend.name}
    of_backend |= {f"TOOLCHAIN_{variable_stem(t.name)}": str(t.root) for t in target.toolchains}
    if len(target.plugin_runs) == 1:
        of_backend["PLUGIN_OUT"] = str(target.plugin_runs[0].out)
    framework = target.framework
    of_framework = {"FRAMEWORK": framework.name + series(framework.version)} if framework else {}
    own = settings.backends.get(target.backend.name)
    frameworks = own.framework if own and own.framework is not None else settings.framework

    withheld = dict.fromkeys(_of_python("cp3"), 'give the table `python`, or `abi = "cpython"`')
    withheld["PLUGIN_OUT"] = "it needs a plugin script that runs once, as in the `single` layout"
    naming = f"{table.name} {table.version} {table.folder}".upper()
    for axis, facts, choices in (
        ("BACKEND", of_backend, table.backends or settings.backends),
        ("FRAMEWORK", of_framework, frameworks),
    ):
        if len(choices) <= 1 or f"##{axis}##" in naming:
            values |= facts
        else:
            advice = f"each {axis.lower()} would write the same file; put ##{axis}## in its name"
            withheld |= dict.fromkeys(facts, advice)
    return Placeholders(values, withheld)


def _of_python(tag: str) -> dict[str, str]:
    return {"PYTHON": f"3.{tag[3:]}", "PYTHON_NODOT": tag[2:], "PYTHON_TAG": tag}


def _option(ctx: Context, name: str, default: bool) -> str:
    chosen = ctx.switch(name.upper())
    return str(int(default if chosen is None else chosen))


def _modules(
    target: Target, names: list[str], known: Placeholders, where: str
) -> tuple[Module, ...]:
    configured = target.project.settings.extensions
    for name in names:
        if name not in configured:
            raise ConfigError(
                f"{where}.extensions names {name}, which is not an extension"
                + near_match(name, configured),
                hint=f'add [tool.polywheel.extensions."{name}"]',
            )
    # One that this target leaves out, for its backend or a feature, is left out here too.
    modules = tuple(module for module in target.modules if module.name in names)
    bound = any(module.uses_framework and not module.stable_abi for module in modules)
    for axis, depends in (("BACKEND", bool(modules)), ("FRAMEWORK", bound)):
        if depends and axis in known.withheld:
            raise ConfigError(f"{where} ships extensions", hint=known.withheld[axis])
    return modules


def _normal(version: str, where: str) -> str:
    if re.fullmatch(r"(?:0|[1-9][0-9]*)(?:\.(?:0|[1-9][0-9]*))*", version):
        return version  # The usual case, which spares a build with no change an import.
    from packaging.version import InvalidVersion, Version

    try:
        return str(Version(version))
    except InvalidVersion:
        raise ConfigError(
            f"{where}.version gives {version!r}, which is not a valid version",
            hint="write it like 1.0, 1.2.0rc1 or 1.0+cu13",
        ) from None
