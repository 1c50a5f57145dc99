"""Every library that a wheel needs is bundled, declared, or part of the system."""

from __future__ import annotations

import posixpath
import re
from fnmatch import fnmatchcase

from polywheel._wheels.audit.findings import Findings, Subject, some
from polywheel._wheels.audit.system_libraries import is_system

ORIGIN = re.compile(r"\$(?:ORIGIN|\{ORIGIN\})(?=/|$)")


def check(subject: Subject, findings: Findings) -> tuple[str, ...]:
    """Return the declared libraries that the wheel really needs."""
    policy, binaries = subject.policy, subject.binaries
    installed = {_installed(name) for name in subject.members}
    shipped = {posixpath.basename(name) for name in binaries}
    reached = {
        name: {
            library
            for library in binary.needed
            if installed.intersection(_candidates(name, binary.run_paths, library))
        }
        for name, binary in binaries.items()
    }
    # The dynamic loader reuses a library that another member has already brought in.
    loaded = set().union(*reached.values())
    declared = set()
    for name, binary in binaries.items():
        if strays := [repr(entry) for entry in binary.run_paths if not ORIGIN.match(entry)]:
            findings.fault(
                f"{name} has a run path that does not start at $ORIGIN: {some(strays)}",
                "link with $ORIGIN run paths only",
            )
        for library in binary.needed:
            if library in reached[name] or is_system(library):
                continue
            if "/" in library:
                findings.fault(
                    f"{name} needs a library by its path, {library}",
                    "give that library a SONAME, or link it by name",
                )
            elif library in policy.provided or any(fnmatchcase(library, p) for p in policy.outside):
                declared.add(library)
            elif library not in shipped:
                findings.fault(
                    f"{name} needs {library}, which is neither in the wheel nor declared",
                    "ship each library that is needed, or list it in `outside`",
                )
            else:
                problem = f"{name} needs {library}, which its run path does not lead to"
                if binary.is_module:
                    findings.fault(problem, "add the library's folder to the run path")
                elif library not in loaded:
                    findings.warnings.append(problem)
    return tuple(sorted(declared))


def _installed(name: str) -> str:
    """Return where a member lies under site-packages."""
    return re.sub(r"^[^/]+\.data/(?:platlib|purelib)/", "", name)


def _candidates(name: str, run_paths: tuple[str, ...], library: str) -> list[str]:
    folder = posixpath.dirname(_installed(name))
    paths = [library] if "/" in library else [f"{entry}/{library}" for entry in run_paths]
    return [
        posixpath.normpath(posixpath.join(folder, ORIGIN.sub(".", path)))
        for path in paths
        if ORIGIN.match(path)
    ]
