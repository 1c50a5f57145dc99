"""What each manylinux and musllinux tag allows a binary to need from the system.

The rules are auditwheel's policy files, which only this module reads. auditwheel's command line
is not used, for three reasons: `show` counts every library outside the wheel as a violation, even
torch's and the driver's; only `repair` takes `--exclude`; and neither lists what a tag allows. The
tests compare the tags that are found here with those of `auditwheel show`.
"""

from __future__ import annotations

import functools
import importlib.util
import re
from collections.abc import Mapping
from pathlib import Path

import msgspec

from polywheel._base.errors import SdkError
from polywheel._wheels.elf import Elf

# The policy files do not list the dynamic loaders. In musl, the loader is the C library too.
_GLIBC_LOADER = re.compile(r"ld-linux.*|ld64\.so\.[12]")
_MUSL = re.compile(r"ld-musl-.*|libc\.musl-.*")
_MUSL_MODULE_SUFFIXES = ("-linux-musl.so", "-linux-musleabihf.so")
# Only a Python built with `--with-fpectl` has these, so PEP 513 forbids them under every tag.
_FPECTL_SYMBOLS = frozenset({"PyFPE_jbuf", "PyFPE_dummy", "PyFPE_counter"})


class TagRules(msgspec.Struct, frozen=True):
    """One entry of a policy file. The fields have auditwheel's names."""

    name: str
    """The tag without its processor, such as `manylinux_2_28`."""
    priority: int
    """Higher for a tag that installs on more systems."""
    lib_whitelist: frozenset[str]
    """The libraries that every such system has."""
    blacklist: dict[str, frozenset[str]]
    """For some of those libraries, the symbols that not every system's build exports."""
    symbol_versions: dict[str, dict[str, frozenset[str]]]
    """By processor and then by prefix, such as `GLIBC`, the versions that may be needed."""

    def unmet_needs(self, binary: Elf) -> set[str]:
        """Return the binary's symbol versions, libraries and symbols that this tag rules out."""
        unmet = set()
        # Callers pass only libraries and programs, so `processor` is never None.
        allowed_versions = self.symbol_versions[binary.processor or ""]
        for library, version in binary.versions:
            if _GLIBC_LOADER.fullmatch(library):
                continue  # auditwheel does not count the loader's versions.
            prefix, _, number = version.partition("_")
            if prefix in allowed_versions and number not in allowed_versions[prefix]:
                unmet.add(version)
        for library in binary.needed:
            # A library that no tag allows is left to the `needed_libraries` check.
            if library in _system_libraries() and library not in self.lib_whitelist:
                unmet.add(library)
            if _MUSL.fullmatch(library) and self.name.startswith("manylinux"):
                unmet.add(library)
            unmet |= binary.imports.intersection(self.blacklist.get(library, ()))
        if binary.is_module:
            unmet |= binary.imports & _FPECTL_SYMBOLS
        return unmet


def is_system(soname: str) -> bool:
    """Say whether some tag lets a wheel need this library without shipping it."""
    if _GLIBC_LOADER.fullmatch(soname) or _MUSL.fullmatch(soname):
        return True
    return soname in _system_libraries()


def manylinux_rules(processor: str) -> list[TagRules]:
    """Return the rules of a processor's manylinux tags, from the oldest glibc to the newest."""
    return _rules_for("manylinux", processor)


def widest_tag(binaries: Mapping[str, Elf], processor: str) -> str:
    """Return the tag for the most systems on which all the binaries load, or else `linux_*`."""
    if _built_for_musl(binaries):
        # musl has no symbol versions to tell its releases apart, so only the newest tag is safe.
        candidates = _rules_for("musllinux", processor)[-1:]
    else:
        candidates = manylinux_rules(processor)
    for rules in candidates:
        if not any(rules.unmet_needs(binary) for binary in binaries.values()):
            return f"{rules.name}_{processor}"
    return f"linux_{processor}"


def _built_for_musl(binaries: Mapping[str, Elf]) -> bool:
    """Say whether some binary is for musl, and none is for glibc."""
    if any(binary.needs_glibc for binary in binaries.values()):
        return False
    for name, binary in binaries.items():
        if any(_MUSL.fullmatch(library) for library in binary.needed):
            return True
        # If a module calls nothing in the C library, only its file name shows that it is for musl.
        if name.endswith(_MUSL_MODULE_SUFFIXES):
            return True
    return False


def _rules_for(family: str, processor: str) -> list[TagRules]:
    """Return the rules of the family's tags that exist for a processor, the widest tag first."""
    usable = [rules for rules in _read_policy_file(family) if processor in rules.symbol_versions]
    return sorted(usable, key=lambda rules: rules.priority, reverse=True)


@functools.cache
def _system_libraries() -> frozenset[str]:
    """Return the libraries that at least one manylinux tag allows."""
    libraries: set[str] = set()
    for rules in _read_policy_file("manylinux"):
        libraries |= rules.lib_whitelist
    return frozenset(libraries)


@functools.cache
def _read_policy_file(family: str) -> list[TagRules]:
    """Read auditwheel's rules for `manylinux` or `musllinux`, without importing auditwheel."""
    spec = importlib.util.find_spec("auditwheel")
    if spec is None or spec.origin is None:
        raise SdkError("auditwheel was not found", hint="run `pip install auditwheel`")
    path = Path(spec.origin).parent / "policy" / f"{family}-policy.json"
    try:
        return msgspec.json.decode(path.read_bytes(), type=list[TagRules])
    except (FileNotFoundError, msgspec.DecodeError) as error:
        raise SdkError(
            f"auditwheel's {family} policy cannot be read: {error}",
            hint="upgrade polywheel, or install an older auditwheel",
        ) from error
