import bz2
import gzip
import io
import lzma
import os
import stat
import subprocess
import tarfile
import zipfile

import pytest
import zstandard

from polywheel._base.errors import ToolchainError
from polywheel._toolchains.unpack import destination
from tests.support.toolchains import TOOL, member, sha256, tar, tar_gz

LINKS = (
    member("top/bin/alias", tarfile.SYMTYPE, "tool"),
    member("top/lib64", tarfile.SYMTYPE, "../top/share"),
    member("top/bin/twin", tarfile.LNKTYPE, "top/bin/tool"),
)


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, mode, text in members:
            info = zipfile.ZipInfo(name)
            info.external_attr = mode << 16
            archive.writestr(info, text)
    return buffer.getvalue()


@pytest.fixture
def unpacked(fetcher):
    def unpack(name, content, **keys):
        (fetcher.root / name).write_bytes(content)
        return fetcher.declare(url=name, sha256=sha256(content), **keys).fetch().root

    return unpack


def in_two(compress):
    return lambda data: compress(data[:700]) + compress(data[700:])


@pytest.mark.parametrize(
    ("name", "compress"),
    [
        ("a.tar", bytes),
        ("a.tar.gz", gzip.compress),
        ("a.tgz", in_two(gzip.compress)),
        ("a.tar.xz", lzma.compress),
        ("a.tar.bz2", in_two(bz2.compress)),
        ("a.tar.zst", in_two(zstandard.compress)),
        ("misnamed.tar.gz", lzma.compress),
        ("download", gzip.compress),
    ],
)
def test_a_tar_keeps_run_bits_and_inner_links(unpacked, name, compress):
    root = unpacked(name, compress(tar(TOOL | {f"top/{'é $x' * 40}": "long"}, *LINKS)))
    assert subprocess.check_output(root / "bin/alias") == b"tool\n"
    assert os.readlink(root / "bin/alias") == "tool"
    assert (root / "bin/twin").samefile(root / "bin/tool")
    assert (root / "lib64/data").read_text() == "data"
    assert not (root / "share/data").stat().st_mode & 0o111
    assert (root / ("é $x" * 40)).read_text() == "long"


def test_a_zip_keeps_run_bits_and_inner_links(unpacked):
    members = [("t/tool", 0o4755, "#!/bin/sh\necho tool"), ("t/alias", stat.S_IFLNK, "tool")]
    root = unpacked("a.zip", zipped(members))
    assert subprocess.check_output(root / "alias") == b"tool\n"
    assert (root / "alias").is_symlink()
    assert not (root / "tool").stat().st_mode & stat.S_ISUID


def test_a_sparse_file_from_gnu_tar_is_filled_in(unpacked, tmp_path):
    with (tmp_path / "holes").open("wb") as file:
        file.seek(3_000_000)
        file.write(b"end")
    (tmp_path / "next").write_text("next")
    content = subprocess.check_output(["tar", "-cS", "holes", "next"], cwd=tmp_path)
    root = unpacked("a.tar", content)
    assert (root / "holes").read_bytes() == bytes(3_000_000) + b"end"
    assert (root / "next").read_text() == "next"


def test_several_top_entries_stay_as_they_are(unpacked):
    assert sorted(os.listdir(unpacked("a.tgz", tar_gz({"./a/x": "", "./b": ""})))) == ["a", "b"]


def test_single_files(unpacked):
    script = b"#!/bin/sh\necho one\n"
    assert subprocess.check_output(unpacked("one", script) / "one") == b"one\n"
    assert subprocess.check_output(unpacked("two", script) / "two") == b"one\n"
    assert subprocess.check_output(unpacked("3.gz", gzip.compress(script)) / "3") == b"one\n"
    assert (unpacked("a.tgz", tar_gz(), unpack=False) / "a.tgz").read_bytes() == tar_gz()


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (lambda out: tar_gz({"top/../../../../../../out/x": ""}), "outside the tree"),
        (lambda out: tar_gz({f"{out}/x": ""}), "outside the tree"),
        (lambda out: zipped([("../../../../../out/x", 0, "")]), "outside the tree"),
        (lambda out: tar_gz(TOOL, member("l", tarfile.SYMTYPE, str(out))), "outside the tree"),
        (lambda out: tar_gz(TOOL, member("top/l", tarfile.SYMTYPE, "../..")), "outside the tree"),
        (lambda out: tar_gz(TOOL, member("h", tarfile.LNKTYPE, "../x")), "outside the tree"),
        (
            lambda out: tar_gz(
                TOOL, member("l", tarfile.SYMTYPE, str(out)), member("l/x", tarfile.REGTYPE)
            ),
            "behind the link l",
        ),
        (
            lambda out: tar_gz(
                TOOL, member("a", tarfile.SYMTYPE, "."), member("b", tarfile.SYMTYPE, "a/..")
            ),
            "b links to a/.., outside",
        ),
        (lambda out: tar_gz(TOOL, member("pipe", tarfile.FIFOTYPE)), "a device or a pipe"),
        (lambda out: tar_gz({"a": "", "a/b": ""}), "both a file and a folder"),
        (lambda out: tar(TOOL)[:1030], "cut short"),
        (lambda out: tar(TOOL)[:1024] + b"x" * 2048, "damaged"),
        (lambda out: b"not an archive", "damaged"),
        (lambda out: bytes(20_000), "holds nothing"),
    ],
)
def test_bad_archives_are_refused(unpacked, fetcher, tmp_path, content, reason):
    out = tmp_path / "out"
    out.mkdir()
    with pytest.raises(ToolchainError, match=reason):
        unpacked("a.tar.gz", content(out))
    assert os.listdir(out) == fetcher.entries() == []


@pytest.mark.parametrize(("limit", "value"), [("MAX_BYTES", 22), ("MAX_MEMBERS", 2)])
def test_limits_hold_exactly(unpacked, monkeypatch, limit, value):
    files = {"a": "x" * 11, "b": "y" * 11}
    monkeypatch.setattr(destination, limit, value - 1)
    with pytest.raises(ToolchainError, match="the limit of"):
        unpacked("a.tgz", tar_gz(files))
    monkeypatch.setattr(destination, limit, value)
    assert (unpacked("a.tgz", tar_gz(files)) / "b").read_text() == files["b"]


def test_subdir_and_aliases(unpacked):
    root = unpacked("a.tgz", tar_gz(), subdir="bin", more='aliases = { "x/cc" = "tool" }')
    assert subprocess.check_output(root / "x/cc") == b"tool\n"
