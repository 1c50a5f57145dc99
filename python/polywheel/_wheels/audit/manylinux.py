"""The platform tag, by auditwheel's verdict."""

from __future__ import annotations

import shutil
import sys
import tempfile
import zipfile
from pathlib import Path

from polywheel._base import process, state
from polywheel._base.context import Context
from polywheel._config.limits import glibc_of, parse_ceiling
from polywheel._wheels.audit.findings import Findings, Subject, some
from polywheel._wheels.audit.system_libraries import all_rules, is_system, rules_file
from polywheel._wheels.content import opened, size_of
from polywheel._wheels.elf import Elf

_PROBE = Path(__file__).with_name("auditwheel_probe.py")
_REMOVED_FROM_PYTHON = {"PyFPE_jbuf", "PyFPE_dummy", "PyFPE_counter"}


def check(ctx: Context, subject: Subject, findings: Findings) -> str | None:
    policy = subject.policy
    ceilings = [parse_ceiling(policy.manylinux)] if policy.manylinux else []
    ceilings += filter(None, map(glibc_of, (policy.platform or "").split(".")))
    ceiling = min(ceilings, default=None)
    if not subject.binaries:
        return None
    tag = _verdict(ctx, subject)
    glibc = glibc_of(tag)
    if ceiling and (glibc is None or glibc > ceiling):
        name = "manylinux_{}_{}".format(*ceiling)
        remedy = f"build in a {name} container, or allow a newer glibc"
        findings.fault(f"it needs {tag}, and may need no more than {name}", remedy)
        for reason in _reasons(subject, ceiling):
            findings.fault(reason, remedy)
    elif tag.startswith("linux_") and not (policy.local or policy.platform):
        reasons = "".join(f"; {reason}" for reason in _reasons(subject, (9, 99)))
        findings.warnings.append(f"no manylinux tag is true of it, so PyPI refuses it{reasons}")
    return tag


def _verdict(ctx: Context, subject: Subject) -> str:
    """Ask auditwheel once for each set of demands. An edit to the code seldom changes them."""
    demands: set[str] = set()
    witnesses = []
    for name in sorted(subject.binaries, key=lambda name: size_of(subject.members[name])):
        own = _demands(subject, subject.binaries[name])
        if not own <= demands:
            demands |= own
            witnesses.append(name)
    return state.cached_probe(
        ctx,
        str,
        ("auditwheel", sorted(demands)),
        [rules_file(), _PROBE],
        lambda: _ask(ctx, subject, witnesses),
    )


def _demands(subject: Subject, binary: Elf) -> set[str]:
    """Return all of a binary that auditwheel's verdict can depend on."""
    level = 1 if _for_cpu_level(subject) else binary.cpu_level
    return {
        f"{binary.processor} level {level}",
        *filter(is_system, binary.needed),
        *(f"{library} {version}" for library, version in binary.versions),
        *(binary.imports & _REMOVED_FROM_PYTHON if binary.is_module else ()),
        *(
            f"{library} {symbol}"
            for rules in all_rules()
            for library in binary.needed
            for symbol in binary.imports.intersection(rules.blacklist.get(library, ()))
        ),
    }


def _for_cpu_level(subject: Subject) -> bool:
    """The loader, and not the tag, keeps such a wheel's code from a processor that lacks it."""
    return any(arch.name.startswith("x86-64-v") for arch in subject.policy.archs)


def _ask(ctx: Context, subject: Subject, witnesses: list[str]) -> str:
    # Other libraries have a check of their own, and auditwheel would hold them against the wheel.
    needed = {library for name in witnesses for library in subject.binaries[name].needed}
    excluded = sorted(library for library in needed if not is_system(library))
    names = {f"{index}/{name.rpartition('/')[2]}": name for index, name in enumerate(witnesses)}
    with tempfile.TemporaryDirectory(prefix="polywheel-audit-") as folder:
        wheel, answer = Path(folder, "probe-0-py3-none-linux.whl"), Path(folder, "answer")
        with zipfile.ZipFile(wheel, "w") as archive:
            for alias, name in names.items():
                with (
                    opened(subject.members[name]) as source,
                    archive.open(alias, "w", force_zip64=True) as copy,
                ):
                    shutil.copyfileobj(source, copy)
            archive.writestr("probe-0.dist-info/RECORD", "".join(f'"{n}",,\n' for n in names))
        levels = "any-level" if _for_cpu_level(subject) else "baseline"
        process.capture(
            ctx.with_env({"TMPDIR": folder}),
            [sys.executable, _PROBE, wheel, answer, levels, *excluded],
            what="auditwheel",
        )
        return answer.read_text()


def _reasons(subject: Subject, ceiling: tuple[int, int]) -> list[str]:
    """Say which members ask for what the newest policy under the ceiling does not allow."""
    processor = subject.policy.processor
    usable = {
        glibc: rules
        for rules in all_rules()
        if (glibc := glibc_of(rules.name))
        and glibc <= ceiling
        and processor in rules.symbol_versions
    }
    if not usable:
        return []
    rules = usable[max(usable)]
    allowed = rules.symbol_versions[processor]
    reasons = []
    for name, binary in subject.binaries.items():
        beyond = set()
        for _, version in binary.versions:
            family, _, number = version.partition("_")
            if family in allowed and number not in allowed[family]:
                beyond.add(version)
        for library in binary.needed:
            beyond |= binary.imports.intersection(rules.blacklist.get(library, ()))
            if library not in rules.lib_whitelist and any(
                library in other.lib_whitelist for other in all_rules()
            ):
                beyond.add(library)
        if binary.cpu_level > 1 and not _for_cpu_level(subject):
            beyond.add(f"x86-64-v{binary.cpu_level}")
        if beyond:
            reasons.append(f"{name} needs {some(beyond)}")
    return reasons
