"""Chooses backends when no flag does: one for `pip install .`, any number for a step."""

from __future__ import annotations

from polywheel._backends.definitions import built_in_names, check_name, kind_of, switch_name
from polywheel._backends.resolve import backend_query
from polywheel._base.context import Context
from polywheel._base.errors import ConfigError, SdkError
from polywheel._config.model import Project

_OLDER_SWITCHES = {"rocm": "BUILD_WITH_HIP"}


def choose_backend(ctx: Context, project: Project) -> str | None:
    """Return the backend, or None when nothing native is to be built, and say why."""
    name, reason = _choose(ctx, project)
    ctx.report.note(f"building {f'backend {name}' if name else 'nothing native'}: {reason}")
    return name


def switched_on(ctx: Context, project: Project) -> tuple[str, ...]:
    """Return the forced backends, or else all that are not forbidden."""
    switches = _switches(ctx, project)
    forced = [name for name, on in switches.values() if on]
    forbidden = [name for name, on in switches.values() if not on]
    for name in forced:
        check_name(project, name)
    configured = tuple(project.settings.backends)
    names = tuple(n for n in configured if n in (forced or configured) and n not in forbidden)
    said = " and ".join(f"{key} is {'on' if on else 'off'}" for key, (_, on) in switches.items())
    if not names:
        raise ConfigError(f"no backend is left: {said}", hint="name one with --backend")
    if names != configured:
        ctx.report.note(f"only {', '.join(names)}, as {said}")
    return names


def _choose(ctx: Context, project: Project) -> tuple[str | None, str]:
    configured = project.settings.backends
    named = (ctx.value("POLYWHEEL_BACKEND") or "").lower()
    if named == "none":
        return None, "POLYWHEEL_BACKEND is none"
    if ctx.switch("NO_NATIVE_EXT"):
        return None, "NO_NATIVE_EXT is on"
    if ctx.switch("NO_GPU_EXT"):
        if "cpu" in configured:
            return "cpu", "NO_GPU_EXT is on"
        return None, "NO_GPU_EXT is on, and there is no [tool.polywheel.backends.cpu]"
    switches = _switches(ctx, project)
    forced = {name: f"{switch} is on" for switch, (name, on) in switches.items() if on}
    forbidden = {name: f"{switch} is off" for switch, (name, on) in switches.items() if not on}
    if named:
        forced[named] = f"POLYWHEEL_BACKEND is {named}"
    reasons = [*forced.values(), *(forbidden[name] for name in forced if name in forbidden)]
    if len(reasons) > 1:
        raise ConfigError(
            f"the backend is chosen twice: {' and '.join(reasons)}",
            hint="pip builds one backend at a time, so keep one of these variables",
        )
    for name, reason in forced.items():
        check_name(project, name)
        return name, reason
    return _detect(ctx, project, forbidden)


def _switches(ctx: Context, project: Project) -> dict[str, tuple[str, bool]]:
    """Return each switch that is set, with its backend and its state."""
    names = {switch_name(name): name for name in (*built_in_names(), *project.settings.backends)}
    names |= {switch: name for name, switch in _OLDER_SWITCHES.items()}
    features = set(map(switch_name, project.settings.features))
    return {
        switch: (name, state)
        for switch, name in names.items()
        if switch not in features and (state := ctx.switch(switch)) is not None
    }


def _detect(ctx: Context, project: Project, forbidden: dict[str, str]) -> tuple[str, str]:
    """Go by compilers and SDKs, never by devices: an image is built where there are none."""
    allowed = [name for name in project.settings.backends if name not in forbidden]
    # Several other vendors ship an nvcc, so NVIDIA's is the weakest evidence.
    for name in sorted(
        (name for name in allowed if name != "cpu"), key=lambda name: name == "cuda"
    ):
        if place := kind_of(name).survey(backend_query(ctx, project, name)).evidence:
            return name, f"its SDK was detected at {place}"
    others = "; ".join(["no accelerator's SDK was detected", *forbidden.values()])
    if len(project.settings.backends) == 1 and allowed:
        return allowed[0], "it is the only one configured"
    if "cpu" in allowed:
        return "cpu", others
    if len(allowed) == 1:
        return allowed[0], "; ".join(forbidden.values())
    raise SdkError(
        f"no backend can be chosen: {others}",
        hint=f"set POLYWHEEL_BACKEND to one of {', '.join(project.settings.backends)}, or to none",
    )
