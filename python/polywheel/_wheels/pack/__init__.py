"""Writes a wheel. Its bytes follow from its members' names, contents and run bits alone."""

from __future__ import annotations

import base64
import csv
import io
import os
import re
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path, PurePosixPath

from polywheel._base import files, freshness
from polywheel._base.context import Context
from polywheel._base.errors import BuildError, ConfigError
from polywheel._wheels.content import Content, Members
from polywheel._wheels.pack.budget import check_budget
from polywheel._wheels.pack.writer import ZipWriter
from polywheel._wheels.pack.zip_format import dos_moment

# One thread reads and hashes, and cannot feed more than this many.
_MOST_JOBS = 16
_IN_DATA = re.compile(r"[^/]+\.data/((?:purelib|platlib|headers|scripts|data)/.+)")
_UNPORTABLE = re.compile(r"[\x00-\x1f\x7f\\\ud800-\udfff]")


def pack(
    ctx: Context,
    path: Path,
    members: Members,
    dist_info: str,
    jobs: int | None = None,
    budget: str | None = None,
) -> str:
    """Write the members and their RECORD to `path`, whole or not at all. Return its SHA-256."""
    record_name = f"{dist_info}/RECORD"
    members = _with_own_data_folder(members, dist_info)
    names = sorted(
        (name for name in members if name != record_name),
        key=lambda name: (name.startswith(f"{dist_info}/"), name),
    )
    if problems := name_problems(names, dist_info):
        raise BuildError(
            "some paths cannot be in a wheel", details=problems, hint="rename or exclude them"
        )
    moment = dos_moment(_epoch(ctx))
    jobs = min(jobs or ctx.count("MAX_JOBS") or len(os.sched_getaffinity(0)), _MOST_JOBS)
    record = io.StringIO()
    rows = csv.writer(record, lineterminator="\n")
    with files.replacing(path) as scratch:
        with scratch.open("wb") as file, ThreadPoolExecutor(jobs) as pool:
            writer = ZipWriter(file, pool, jobs, moment)
            for name in names:
                digest, size = writer.add(name, members[name], _runs(name, members[name]))
                rows.writerow((name, record_hash("sha256", digest), size))
            rows.writerow((record_name, "", ""))
            writer.add(record_name, record.getvalue().encode(), executable=False)
            writer.finish()
        if budget is not None:
            packed = {entry.name: entry.packed for entry in writer.entries}
            check_budget(path.name, scratch.stat().st_size, budget, packed, members)
        return freshness.sha256(scratch)


def record_hash(algorithm: str, digest: bytes) -> str:
    return f"{algorithm}={base64.urlsafe_b64encode(digest).decode().rstrip('=')}"


def name_problems(names: Collection[str], dist_info: str) -> list[str]:
    """Describe the paths that an installer could not lay out, or would lay outside its folder."""
    folders = {str(parent) for name in names for parent in PurePosixPath(name).parents}
    problems = []
    for name in names:
        top, within, _ = name.partition("/")
        if {"", ".", ".."} & set(name.split("/")):
            problems.append(f"{name!r} is not a plain relative path")
        elif _UNPORTABLE.search(name):
            problems.append(f"{name!r} holds a backslash, a control character or invalid UTF-8")
        elif name in folders:
            problems.append(f"{name!r} is both a file and a folder")
        elif top.endswith(".dist-info") and top != dist_info:
            problems.append(f"{name!r} is in a second .dist-info folder")
        elif within and top.endswith(".data") and name != _in_data_folder(name, dist_info):
            problems.append(
                f"{name!r} must be in purelib, platlib, headers, scripts or data, "
                f"under {dist_info.removesuffix('.dist-info')}.data"
            )
    return problems


def _in_data_folder(name: str, dist_info: str) -> str | None:
    found = _IN_DATA.fullmatch(name)
    return f"{dist_info.removesuffix('.dist-info')}.data/{found[1]}" if found else None


def _with_own_data_folder(members: Members, dist_info: str) -> Members:
    """Name `.data` like `.dist-info`, whose local version the config cannot know."""
    given: dict[str, str] = {}
    for name in members:
        first = given.setdefault(_in_data_folder(name, dist_info) or name, name)
        if first != name:
            raise BuildError(
                f"{first} and {name} would be installed as one file", hint="leave one of them out"
            )
    return {path: members[name] for path, name in given.items()}


def _runs(name: str, content: Content) -> bool:
    if re.match(r"[^/]+\.data/scripts/", name):
        return True
    return isinstance(content, Path) and bool(content.stat().st_mode & 0o100)


def _epoch(ctx: Context) -> int:
    text = ctx.value("SOURCE_DATE_EPOCH") or "0"
    if not re.fullmatch(r"-?[0-9]{1,18}", text):
        raise ConfigError(
            f"SOURCE_DATE_EPOCH is {text!r}, which is not a number of seconds",
            hint="set it to the output of `git log -1 --format=%ct`, or unset it",
        )
    return int(text)
