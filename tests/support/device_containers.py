"""Writes containers of GPU code in the vendors' formats, with any bytes for the code."""

import re
import struct


def fatbin(*labels, code=b"machine code"):
    """Take labels such as `sm_90a` and `sm_80 PTX`."""
    entries = b""
    for label in labels:
        number, suffix, ptx = re.fullmatch(r"sm_(\d+)([af]?)( PTX)?", label).groups()
        flags = 0x11 | {"": 0, "a": 0x100000, "f": 0x200000}[suffix]
        fields = (1 if ptx else 2, 0x101, 64, len(code), int(number), flags)
        entries += struct.pack("<HHIQ12xI8xQ16x", *fields) + code
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(entries)) + entries


def bundle(*archs, code=b"machine code"):
    entries = [(b"host-x86_64-unknown-linux-gnu-", b"")]
    entries += [(f"hipv4-amdgcn-amd-amdhsa--{arch}".encode(), code) for arch in archs]
    offset = 32 + sum(24 + len(target) for target, _ in entries)
    header = b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<Q", len(entries))
    for target, data in entries:
        header += struct.pack("<QQQ", offset, len(data), len(target)) + target
        offset += len(data)
    return header + b"".join(data for _, data in entries)
