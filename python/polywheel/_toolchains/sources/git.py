"""A repository at one commit. The store keeps its files, without their history."""

from __future__ import annotations

import tarfile
from pathlib import Path

from msgspec.structs import replace

from polywheel._base import files, process
from polywheel._base.errors import CommandError, ToolchainError
from polywheel._base.secrets import redact
from polywheel._toolchains import addresses, stored
from polywheel._toolchains.failures import BadContent, OfflineError
from polywheel._toolchains.model import Pin
from polywheel._toolchains.sources import Job
from polywheel._toolchains.transfer import blocks
from polywheel._toolchains.unpack import top_folder, unpack

# A git hook that starts a build leaves these set to the user's own repository.
_REPOSITORY = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY")


def resolve(job: Job, request: Pin) -> Pin:
    return _snapshot(job, request, job.table.rev or "")


def gather(job: Job, pin: Pin) -> Pin:
    kept = stored.download_path(job.ctx, pin.downloads[0])
    return pin if kept.is_file() else _snapshot(job, pin, pin.commit)


def install(job: Job, pin: Pin, tree: Path, final: Path) -> tuple[Pin, Path]:
    kept = stored.download_path(job.ctx, gather(job, pin).downloads[0])
    try:
        unpack(f"{pin.name}.tar.gz", tree, blocks(kept), kept, keep=False)
    except BadContent:
        job.ctx.report.warn(f"the store's copy of {pin.name} is damaged, so it is fetched again")
        _snapshot(job, pin, pin.commit)
        unpack(f"{pin.name}.tar.gz", tree, blocks(kept), kept, keep=False)
    return pin, top_folder(tree)


def _snapshot(job: Job, pin: Pin, rev: str) -> Pin:
    ctx = job.ctx
    places = [
        addresses.located(ctx, at, job.base) for at in (job.table.git, *job.table.mirrors) if at
    ]
    places = [place for place in places if not (ctx.offline and addresses.is_remote(place))]
    if not places:
        raise OfflineError(f"{pin.request[0]} at {rev}")
    failures = []
    for place in places:
        folder = files.fresh_folder(job.scratch / "checkout")
        try:
            pin = replace(pin, commit=_check_out(job, folder, place, rev))
        except CommandError as error:
            failures += [f"{redact(place)}: {error.message}", *(f"  {d}" for d in error.details)]
            continue
        with (
            files.replacing(stored.download_path(ctx, pin.downloads[0])) as scratch,
            tarfile.open(scratch, "w:gz", compresslevel=1) as archive,
        ):
            archive.add(folder, "source", filter=_not_history)
        return pin
    raise ToolchainError(
        f"{pin.name} could not be checked out at {rev}",
        details=failures,
        hint="check the table's git and rev, and your access to the repository",
    )


def _not_history(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
    return None if member.name.endswith("/.git") else member


def _check_out(job: Job, folder: Path, place: str, rev: str) -> str:
    env = {name: text for name, text in job.ctx.env.items() if name not in _REPOSITORY}
    env["GIT_TERMINAL_PROMPT"] = "0"
    env.setdefault("GIT_HTTP_LOW_SPEED_LIMIT", "1")
    env.setdefault("GIT_HTTP_LOW_SPEED_TIME", str(job.ctx.count("POLYWHEEL_HTTP_TIMEOUT") or 60))
    if job.ctx.offline:
        env["GIT_ALLOW_PROTOCOL"] = "file"  # A local repository's submodules may be remote.

    def git(*args: str, check: bool = True) -> process.Finished:
        argv = ["git", "-c", "core.autocrlf=false", *args]
        return process.capture(
            job.ctx, argv, cwd=folder, env=env, what=f"git {args[0]}", check=check
        )

    git("init", "--quiet")
    git("remote", "add", "origin", place)
    names = ["FETCH_HEAD"]
    # A short commit name, or a server that serves only its branches' tips, needs the history.
    if git("fetch", "--quiet", "--depth=1", "origin", rev, check=False).code:
        git("fetch", "--quiet", "--tags", "origin")
        names = [rev, f"origin/{rev}"]
    tries = (git("rev-parse", "--verify", "--quiet", f"{n}^{{commit}}", check=False) for n in names)
    commit = next((found for found in tries if not found.code), None)
    if commit is None:
        raise CommandError(f"it has no commit, tag or branch {rev}")
    git("checkout", "--quiet", "--detach", commit.output.strip())
    if (folder / ".gitmodules").exists():
        git("submodule", "update", "--quiet", "--init", "--recursive")
    return commit.output.strip()
