import contextlib
import struct
import zlib

import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

from polywheel._base.errors import AuditError
from polywheel._wheels import device_code
from tests.support.device_containers import bundle, fatbin

CUDA = st.from_regex(r"sm_(75|80|90|100|121)[af]?( PTX)?", fullmatch=True)
AMD = st.sampled_from(
    ["gfx90a", "gfx942", "gfx1100", "gfx942:xnack+", "gfx90a:sramecc+:xnack-", "gfx10-3-generic"]
)


def compressed(data, version, method):
    packed = zstandard.compress(data) if method else zlib.compress(data)
    sizes = {
        1: struct.pack("<I", len(data)),
        2: struct.pack("<II", 24 + len(packed), len(data)),
        3: struct.pack("<QQ", 32 + len(packed), len(data)),
    }
    return b"CCOB" + struct.pack("<HH", version, method) + sizes[version] + bytes(8) + packed


@st.composite
def containers(draw):
    """Draw a container, with the labels of what is in it."""
    if draw(st.booleans()):
        labels = draw(st.lists(CUDA, max_size=4))
        return fatbin(*labels, code=draw(st.binary(max_size=64))), labels
    labels = draw(st.lists(AMD, max_size=4))
    data = bundle(*labels, code=draw(st.binary(min_size=1, max_size=64)))
    version = draw(st.integers(0, 3))
    return compressed(data, version, draw(st.integers(0, 1))) if version else data, labels


def labels_in(data):
    return [code.label for code in device_code.find(data, None, "kernels.bin")]


@settings(deadline=None)
@given(st.lists(st.tuples(containers(), st.sampled_from([0, 7, 4096, 65530, 70000])), max_size=4))
def test_every_arch_is_found_whatever_lies_between_the_containers(parts):
    data = b"".join(container + bytes(padding) for (container, _), padding in parts)
    assert labels_in(data) == [label for (_, labels), _ in parts for label in labels]


@settings(deadline=None, max_examples=400)
@given(containers(), st.data())
def test_a_damaged_container_gives_an_answer_or_an_audit_error(container, data):
    spoiled = bytearray(container[0])
    for _ in range(data.draw(st.integers(1, 4))):
        at = data.draw(st.integers(0, len(spoiled) - 1))
        spoiled[at : at + 8] = data.draw(st.sampled_from([b"\xff" * 8, bytes(8), b"\x01"]))
    with contextlib.suppress(AuditError):
        assert all(label.startswith(("sm_", "gfx")) for label in labels_in(bytes(spoiled)))


@pytest.mark.parametrize(
    "whole", [fatbin("sm_80"), bundle("gfx942"), compressed(bundle("gfx942"), 2, 1)]
)
def test_a_container_that_is_cut_short_is_named(whole):
    with pytest.raises(AuditError, match=r"device code in kernels\.bin is damaged"):
        labels_in(whole[:-3])


def test_an_archs_name_in_other_data_is_not_device_code():
    assert labels_in(b"sm_80 amdgcn-amd-amdhsa--gfx942" + fatbin("sm_80")) == []
    assert labels_in(fatbin("sm_90a", code=fatbin("sm_80"))) == ["sm_90a"]


def test_a_bundles_empty_entry_is_not_device_code():
    assert labels_in(bundle("gfx942", code=b"")) == []
