"""The child process that calls py-rattler. It reads an order and answers in JSON."""

from __future__ import annotations

import asyncio
import json
import os
import sys
from pathlib import Path

import rattler
from rattler.networking import AuthenticationMiddleware, Client, RetryMiddleware
from rattler.package import BuildString
from rattler.platform import Subdir


async def solve(
    subdir: str, channel: str, specs: list[str], glibc: str, cache: str
) -> list[tuple[str, str | None]]:
    machine = [
        rattler.GenericVirtualPackage(
            rattler.PackageName(name), rattler.Version(version), BuildString("0")
        )
        for name, version in (("__unix", "0"), ("__linux", "4.18"), ("__glibc", glibc))
    ]
    client = Client([RetryMiddleware(), AuthenticationMiddleware()], timeout=300)
    records = await rattler.solve(
        [channel],
        [rattler.MatchSpec(spec, strict=False) for spec in specs],
        gateway=rattler.Gateway(cache_dir=Path(cache), client=client),
        platforms=[Subdir(subdir), Subdir("noarch")],
        virtual_packages=machine,
    )
    return [(f"{r.subdir}/{r.file_name}", r.sha256.hex() if r.sha256 else None) for r in records]


async def install(subdir: str, packages: list[str], tree: str, final: str, cache: str) -> None:
    await rattler.install(
        [await rattler.RepoDataRecord.from_package_archive(path) for path in packages],
        target_prefix=tree,
        alternative_target_prefix=final,
        cache_dir=Path(cache),
        platform=Subdir(subdir),
        execute_link_scripts=False,
        show_progress=False,
    )


def main(action: str, order: str) -> int:
    arguments = json.loads(Path(order).read_text())
    try:
        answer = asyncio.run(solve(**arguments) if action == "solve" else install(**arguments))
    except Exception as error:  # py-rattler's errors have no base class of their own.
        os.write(2, str(error).encode())
        return 1
    json.dump(answer, sys.stdout)
    sys.stdout.flush()
    return 0


if __name__ == "__main__":
    # py-rattler's threads may still call into Python while it shuts down.
    os._exit(main(*sys.argv[1:]))
