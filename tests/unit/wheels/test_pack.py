import csv
import hashlib
import os
import random
import zipfile

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from polywheel._base.errors import AuditError, BuildError, ConfigError
from polywheel._config.limits import limit_problems, parse_budget
from polywheel._config.wheel_tables import ShippingSettings
from polywheel._wheels.pack import pack, writer
from tests.support.wheel_files import record_row

INFO = "acme-1.0.dist-info"


def compressible(size):
    chance = random.Random(size)
    words = [chance.randbytes(40) for _ in range(200)]
    return b"".join(chance.choices(words, k=size // 40 + 1))[:size]


@pytest.fixture
def wheel(tmp_path):
    return tmp_path / "dist" / "acme-1.0-py3-none-any.whl"


@pytest.mark.parametrize("size", [0, 1, writer.BLOCK - 1, writer.BLOCK, 2 * writer.BLOCK + 1])
def test_a_member_of_any_size_comes_back_with_its_record(ctx, wheel, size):
    data = compressible(size)
    digest = pack(ctx, wheel, {"acme/data": data}, INFO)
    with zipfile.ZipFile(wheel) as archive:
        assert archive.read("acme/data") == data
        assert archive.read(f"{INFO}/RECORD").decode() == (
            record_row("acme/data", data) + f"{INFO}/RECORD,,\n"
        )
    assert digest == hashlib.sha256(wheel.read_bytes()).hexdigest()
    assert wheel.stat().st_size < size // 4 + 600


@settings(
    suppress_health_check=[HealthCheck.function_scoped_fixture], deadline=None, max_examples=40
)
@given(st.dictionaries(st.text('ab ,"é$#漢', min_size=1), st.binary(max_size=300), max_size=8))
def test_awkward_names_stay_whole_in_the_zip_and_in_record(ctx, wheel, members):
    pack(ctx, wheel, members, INFO)
    with zipfile.ZipFile(wheel) as archive:
        rows = csv.reader(archive.read(f"{INFO}/RECORD").decode().splitlines())
        assert [row[0] for row in rows] == archive.namelist()
        assert {name: archive.read(name) for name in archive.namelist()[:-1]} == members


def test_the_bytes_depend_on_neither_jobs_nor_order_nor_file_times(ctx, wheel, tmp_path):
    source = tmp_path / "big"
    source.write_bytes(compressible(13 * writer.BLOCK + 5))
    members = {"acme/big": source, "acme/a.py": b"a = 1\n", f"{INFO}/METADATA": b"Name: acme\n"}
    first = pack(ctx, wheel, members, INFO, jobs=1)
    os.utime(source, (5, 5))
    source.chmod(0o600)
    backwards = dict(reversed(members.items()))
    assert {pack(ctx, wheel, backwards, INFO, jobs=jobs) for jobs in (2, 7)} == {first}


def test_run_bits_are_kept_and_the_dist_info_comes_last(ctx, wheel, tmp_path):
    tool = tmp_path / "tool"
    tool.write_text("#!/bin/sh\n")
    tool.chmod(0o4700)
    members = {f"{INFO}/WHEEL": b"", "z/tool": tool, "z/a.py": b"", "acme-1.0.data/scripts/s": b""}
    pack(ctx, wheel, members, INFO)
    with zipfile.ZipFile(wheel) as archive:
        assert [(item.filename, item.external_attr >> 16) for item in archive.infolist()] == [
            ("acme-1.0.data/scripts/s", 0o100755),
            ("z/a.py", 0o100644),
            ("z/tool", 0o100755),
            (f"{INFO}/WHEEL", 0o100644),
            (f"{INFO}/RECORD", 0o100644),
        ]


@pytest.mark.parametrize(
    ("epoch", "moment"),
    [
        ("", (1980, 1, 1, 0, 0, 0)),
        ("1", (1980, 1, 1, 0, 0, 0)),
        ("1700000000", (2023, 11, 14, 22, 13, 20)),
        ("99999999999", (2107, 12, 31, 23, 59, 58)),
    ],
)
def test_source_date_epoch_dates_every_member(ctx, wheel, epoch, moment):
    pack(ctx.with_env({"SOURCE_DATE_EPOCH": epoch}), wheel, {"a": b""}, INFO)
    with zipfile.ZipFile(wheel) as archive:
        assert {item.date_time for item in archive.infolist()} == {moment}


def test_a_date_that_is_no_number_is_refused(ctx, wheel):
    with pytest.raises(ConfigError, match="SOURCE_DATE_EPOCH is 'yesterday'"):
        pack(ctx.with_env({"SOURCE_DATE_EPOCH": "yesterday"}), wheel, {}, INFO)


@pytest.mark.parametrize("name", ["../a", "/a", "a//b", "a/./b", "a\\b", "a\nb", "a\udcff", "dir"])
def test_a_path_that_cannot_be_installed_is_refused(ctx, wheel, name):
    with pytest.raises(BuildError, match="cannot be in a wheel"):
        pack(ctx, wheel, {name: b"", "dir/file": b""}, INFO)


def test_the_data_folder_is_named_like_the_dist_info(ctx, wheel):
    members = {"Acme.data/scripts/tool": b"", "acme/a.data/b": b"", "notes.data": b""}
    pack(ctx, wheel, members, "acme-1.0+cpu.dist-info")
    with zipfile.ZipFile(wheel) as archive:
        assert archive.namelist()[:-1] == ["acme-1.0+cpu.data/scripts/tool", *list(members)[1:]]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("other-1.dist-info/METADATA", "a second .dist-info"),
        ("acme-1.0.data/bin/tool", "must be in purelib"),
        ("other.data/scripts/tool", "as one file"),
    ],
)
def test_what_an_installer_would_refuse_is_not_packed(ctx, wheel, name, cause):
    with pytest.raises(BuildError, match=cause):
        pack(ctx, wheel, {name: b"", "acme.data/scripts/tool": b""}, INFO)


def test_a_file_that_changes_meanwhile_leaves_the_last_wheel(ctx, wheel, monkeypatch):
    pack(ctx, wheel, {"a": b"good"}, INFO)
    before = wheel.read_bytes()
    monkeypatch.setattr(writer, "size_of", lambda content: len(content) - 1)
    with pytest.raises(BuildError, match="a changed while"):
        pack(ctx, wheel, {"a": b"growing"}, INFO)
    assert list(wheel.parent.iterdir()) == [wheel]
    assert wheel.read_bytes() == before


def test_a_wheel_over_its_budget_is_broken_down_and_not_written(ctx, wheel):
    members = {"acme/small": os.urandom(10_000), "acme/large": os.urandom(90_000)}
    with pytest.raises(AuditError) as caught:
        pack(ctx, wheel, members, INFO, budget="0.1 MB")
    assert "weighs 100.5 kB, which is over the size budget of 0.1 MB" in caught.value.message
    assert [line.split() for line in caught.value.details[:2]] == [
        ["90.0", "kB", "90%", "acme/large"],
        ["10.0", "kB", "10%", "acme/small"],
    ]
    assert not list(wheel.parent.iterdir())
    pack(ctx, wheel, members, INFO, budget="100 KiB")
    assert wheel.exists()


def test_budgets_are_read_as_people_write_them():
    texts = ["100 MB", "100mb", "100M", "1.5 GiB", "512"]
    assert list(map(parse_budget, texts)) == [10**8, 10**8, 10**8, 3 << 29, 512]
    assert not list(limit_problems(ShippingSettings(manylinux="2.28", size_budget="1 GB")))
    glibc, size = limit_problems(ShippingSettings(manylinux="new", size_budget="big"))
    assert glibc.startswith("tool.polywheel.manylinux: 'new' names no glibc")
    assert size.startswith("tool.polywheel.size-budget: 'big' is not a size")
