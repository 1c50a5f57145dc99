"""Damaged binaries and wheels are refused, and never crash the audit."""

import contextlib
import io

import pytest
from elftools.elf.elffile import ELFFile
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from polywheel._base.errors import AuditError
from polywheel._wheels import elf
from polywheel._wheels.audit.wheel_file import Demands, audit_file
from tests.support.wheel_files import hand_packed, module, payload

SLOW = settings(deadline=None, suppress_health_check=list(HealthCheck))


@st.composite
def spoiled(draw, whole):
    data = bytearray(whole)
    # A file's headers and tables lie at its two ends.
    places = st.integers(0, min(2000, len(data) - 1))
    for at in draw(
        st.lists(places | places.map(lambda at: len(data) - 1 - at), min_size=1, max_size=4)
    ):
        noise = draw(
            st.sampled_from([b"\xff" * 4, bytes(4), b"\x7f"]) | st.binary(min_size=1, max_size=1)
        )
        data[at : at + len(noise)] = noise
    return bytes(data)


@pytest.fixture(scope="module")
def binary(tmp_path_factory):
    return module(tmp_path_factory.mktemp("elf") / "a.so", "puts", "-w").read_bytes()


@settings(SLOW, max_examples=300)
@given(st.data())
def test_a_damaged_binary_gives_an_answer_or_an_audit_error(binary, tmp_path, data):
    (tmp_path / "a.so").write_bytes(content := data.draw(spoiled(binary)))
    with contextlib.suppress(AuditError):
        assert (elf.read(tmp_path / "a.so") is None) == (not content.startswith(elf.MAGIC))


@pytest.mark.parametrize(
    ("section", "at", "number"),
    [
        (".dynsym", 24, 1 << 62),
        (".dynstr", 32, 1 << 50),
        (".gnu.version_r", 44, 1 << 30),
        (".gnu.version_r", 40, 1 << 32 | 1 << 30),
    ],
    ids=["offset", "size", "count", "link"],
)
def test_a_section_that_cannot_be_is_refused_at_once(binary, tmp_path, section, at, number):
    file = ELFFile(io.BytesIO(binary))
    at += file["e_shoff"] + file["e_shentsize"] * file.get_section_index(section)
    (tmp_path / "a.so").write_bytes(binary[:at] + number.to_bytes(8, "little") + binary[at + 8 :])
    with pytest.raises(AuditError, match="is a damaged ELF file"):
        elf.read(tmp_path / "a.so")


def test_a_wheel_that_lacks_its_start_is_refused(ctx, tmp_path):
    wheel = hand_packed(tmp_path / "acme-1.0-py3-none-any.whl", {"acme/a.py": b""})
    wheel.write_bytes(wheel.read_bytes()[10:])
    with pytest.raises(AuditError, match="cannot be read as a wheel"):
        audit_file(ctx, wheel, Demands())


@settings(SLOW, max_examples=300)
@given(st.data())
def test_a_damaged_wheel_is_refused_unless_its_files_are_whole(ctx, tmp_path, data):
    members = {"acme/a.py": b"a = 1\n"}
    wheel = hand_packed(tmp_path / "acme-1.0-py3-none-any.whl", members)
    wheel.write_bytes(data.draw(spoiled(wheel.read_bytes())))
    with contextlib.suppress(AuditError):
        audit_file(ctx, wheel, Demands())
        assert payload(wheel) == members
