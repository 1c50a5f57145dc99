"""The child process that calls py-rattler: `conda_child solve|install ARGUMENTS.json`.

`conda._run_rattler` starts it, and says why py-rattler needs a process of its own. The JSON file
holds the function's keyword arguments. The child prints the result as JSON, or the error's text on
standard error.
"""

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
    """Return `(path_in_channel, sha256)` for each package that the specs need.

    `subdir` is conda's name for the platform, such as `linux-64`.
    """
    # conda's "virtual packages" describe the system. They are given rather than detected, because
    # the packages may be for another machine.
    virtual_packages = [
        _virtual_package("__unix", "0"),
        _virtual_package("__linux", "4.18"),
        _virtual_package("__glibc", glibc),
    ]
    client = Client([RetryMiddleware(), AuthenticationMiddleware()], timeout=300)
    records = await rattler.solve(
        [channel],
        [rattler.MatchSpec(spec, strict=False) for spec in specs],
        gateway=rattler.Gateway(cache_dir=Path(cache), client=client),
        platforms=[Subdir(subdir), Subdir("noarch")],
        virtual_packages=virtual_packages,
    )
    solution = []
    for record in records:
        digest = record.sha256.hex() if record.sha256 else None
        solution.append((f"{record.subdir}/{record.file_name}", digest))
    return solution


async def install(subdir: str, packages: list[str], tree: str, final_tree: str, cache: str) -> None:
    """Install package files into `tree`, as if it were at `final_tree`. No script is run."""
    await rattler.install(
        [await rattler.RepoDataRecord.from_package_archive(path) for path in packages],
        target_prefix=tree,
        alternative_target_prefix=final_tree,
        cache_dir=Path(cache),
        platform=Subdir(subdir),
        execute_link_scripts=False,
        show_progress=False,
    )


def _virtual_package(name: str, version: str) -> rattler.GenericVirtualPackage:
    return rattler.GenericVirtualPackage(
        rattler.PackageName(name), rattler.Version(version), BuildString("0")
    )


def main(action: str, arguments_file: str) -> int:
    """Run one action, and return the exit status."""
    arguments = json.loads(Path(arguments_file).read_text())
    function = solve if action == "solve" else install
    try:
        result = asyncio.run(function(**arguments))
    except Exception as error:  # py-rattler's errors have no base class of their own.
        os.write(2, str(error).encode())
        return 1
    json.dump(result, sys.stdout)
    sys.stdout.flush()
    return 0


if __name__ == "__main__":
    # Skip Python's normal shutdown, during which py-rattler's threads may still call into Python.
    os._exit(main(*sys.argv[1:]))
