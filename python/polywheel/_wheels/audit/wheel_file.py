"""Audits a wheel that is already packed, whoever made it."""

from __future__ import annotations

import email.parser
import itertools
import re
import tempfile
from pathlib import Path

from msgspec import Struct
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename
from packaging.version import InvalidVersion, Version

from polywheel._backends import definitions
from polywheel._backends.model import Arch
from polywheel._base.context import Context
from polywheel._base.errors import AuditError, ConfigError
from polywheel._frameworks.kinds import KINDS
from polywheel._wheels.audit import Verdict, archive, claims, examine, subject_of
from polywheel._wheels.audit.findings import Findings
from polywheel._wheels.audit.policy import Policy
from polywheel._wheels.pack.budget import check_budget


class Demands(Struct, frozen=True):
    """What the person auditing asks for, beyond what the wheel claims."""

    manylinux: str | None = None
    size_budget: str | None = None
    outside: tuple[str, ...] = ()
    archs: tuple[str, ...] = ()
    stable_abi: bool = False


def audit_file(ctx: Context, path: Path, demands: Demands) -> Verdict:
    try:
        name, version, _, _ = parse_wheel_filename(path.name)
    except InvalidWheelFilename as error:
        raise AuditError(
            f"{path.name} is not named like a wheel",
            details=[str(error)],
            hint="a wheel is named NAME-VERSION-PYTHON-ABI-PLATFORM.whl",
        ) from None
    python, abi, platform = path.stem.split("-")[-3:]
    findings = Findings()
    with tempfile.TemporaryDirectory(prefix="polywheel-audit-") as folder:
        unpacked = archive.unpack(path, Path(folder), findings)
        members, dist_info = unpacked.members, unpacked.dist_info
        requires = _check_metadata(unpacked, name, version, f"{python}-{abi}-{platform}", findings)
        stated = members.get(f"{dist_info}/{claims.FILE}")
        claimed = claims.read(stated.read_bytes(), path.name) if stated else claims.Claims()
        policy = Policy(
            wheel=path.name,
            python=python,
            abi=abi,
            platform=platform,
            manylinux=demands.manylinux,
            outside=(*demands.outside, *_usually_outside(ctx)),
            provided=(*claimed.outside, *_from_requirements(path, requires)),
            stable_abi=("**",) if demands.stable_abi else claimed.stable_abi,
            not_imported=claimed.not_imported,
            archs=(*(Arch(name, name, ()) for name in claimed.archs), *map(_arch, demands.archs)),
        )
        verdict = examine(ctx, subject_of(members, policy), findings)
        findings.conclude(ctx, policy)
        if demands.size_budget:
            size = path.stat().st_size
            check_budget(path.name, size, demands.size_budget, unpacked.packed, members)
    return verdict


def _from_requirements(path: Path, requires: list[str]) -> list[str]:
    """Return the files of the wheels that this one requires, if they lie beside it."""
    names = {canonicalize_name(re.split(r"[^\w.-]", text.strip())[0]) for text in requires}
    return [
        name
        for other in path.parent.glob("*.whl")
        if canonicalize_name(other.name.partition("-")[0]) in names
        for name in archive.base_names(other)
    ]


def _usually_outside(ctx: Context) -> list[str]:
    """The frameworks, drivers and runtimes, which no wheel is expected to bring."""
    tables = [definitions.table_of(ctx, None, name) for name in definitions.built_in_names()]
    return [
        *(pattern for kind in KINDS.values() for pattern in kind.OUTSIDE),
        *(pattern for table in tables for pattern in table.outside),
    ]


def _arch(text: str) -> Arch:
    found = re.fullmatch(r"(?:sm_?)?([0-9]+)\.?([0-9][af]?)(?:\+ptx)?", text.lower())
    name = f"sm_{found[1]}{found[2]}" if found else text.partition(":")[0]
    if not re.fullmatch(r"sm_\w+|gfx[0-9][\w-]+|x86-64(-v[2-4])?", name):
        raise ConfigError(
            f"{text!r} is not an arch whose code can be recognised",
            hint="give one such as 9.0a, sm_80 or gfx942",
        )
    return Arch(name, name, (text,))


def _check_metadata(
    unpacked: archive.Unpacked, name: str, version: Version, tags: str, findings: Findings
) -> list[str]:
    """Return the wheel's requirements."""
    remedy = "pack the wheel again under its true name; renaming the file is not enough"
    headers = {}
    for file in ("METADATA", "WHEEL"):
        if found := unpacked.members.get(f"{unpacked.dist_info}/{file}"):
            headers[file] = email.parser.BytesHeaderParser().parsebytes(found.read_bytes())
        else:
            findings.fault(f"{unpacked.dist_info} has no {file}", "pack the wheel again")
    named = {unpacked.dist_info: unpacked.dist_info.removesuffix(".dist-info").rsplit("-", 1)}
    if "METADATA" in headers:
        named["METADATA"] = [str(headers["METADATA"].get(key)) for key in ("Name", "Version")]
    for place, parts in named.items():
        if canonicalize_name(parts[0]) != name or not _same_version(parts[-1], version):
            findings.fault(f"{place} says {' '.join(parts)}, and its name {name} {version}", remedy)
    if "WHEEL" in headers:
        listed = [str(tag).strip() for tag in headers["WHEEL"].get_all("Tag", [])]
        if set().union(*map(_each_tag, listed)) != _each_tag(tags):
            findings.fault(
                f"WHEEL says {', '.join(listed) or 'no tag'}, and its name {tags}", remedy
            )
        if not str(headers["WHEEL"].get("Wheel-Version")).startswith("1."):
            findings.fault("WHEEL does not give a Wheel-Version of 1.x", "pack the wheel again")
    return (
        list(map(str, headers["METADATA"].get_all("Requires-Dist", [])))
        if "METADATA" in headers
        else []
    )


def _each_tag(text: str) -> set[tuple[str, ...]]:
    return set(itertools.product(*(part.split(".") for part in text.lower().split("-"))))


def _same_version(text: str, version: Version) -> bool:
    try:
        return Version(text) == version
    except InvalidVersion:
        return False
