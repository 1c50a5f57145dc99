import subprocess
import sys
import zipfile

from polywheel._wheels.pack import pack, zip_format
from tests.support.workspace import need

INFO = "acme-1.0.dist-info"
PACK = """
import pathlib, sys
from polywheel._base.context import Context
from polywheel._wheels.pack import pack
wheel, member = map(pathlib.Path, sys.argv[1:])
pack(Context({}), wheel, {"acme/large": member, "acme/next": b"next"}, "acme-1.0.dist-info", jobs=2)
print(pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
"""


def test_a_member_over_4_gb_is_packed_in_little_memory(tmp_path):
    wheel, member, size = tmp_path / "acme-1.0-py3-none-any.whl", tmp_path / "large", 2**32 + 7
    with member.open("wb") as file:
        file.seek(size - 3)
        file.write(b"end")
    kilobytes = subprocess.check_output([sys.executable, "-c", PACK, wheel, member])
    assert int(kilobytes) < 200_000
    with zipfile.ZipFile(wheel) as archive:
        assert archive.getinfo("acme/large").file_size == size
        assert f",{size}\n" in archive.read(f"{INFO}/RECORD").decode()
        assert archive.read("acme/next") == b"next"
        assert archive.testzip() is None


def test_more_members_than_a_plain_zip_can_count(ctx, tmp_path):
    members = {f"acme/{number}": b"" for number in range(66_000)}
    pack(ctx, tmp_path / "many.whl", members, INFO)
    assert len(zipfile.ZipFile(tmp_path / "many.whl").namelist()) == 66_001


def test_zip64_sizes_and_offsets_satisfy_other_readers(ctx, tmp_path, monkeypatch):
    monkeypatch.setattr(zip_format, "_LIMIT", 100)
    wheel = tmp_path / "acme-1.0-py3-none-any.whl"
    members = {
        "acme/a": bytes(range(256)),
        "acme/b": b"b",
        "acme/c": bytes(3_000_000),
        f"{INFO}/METADATA": b"Metadata-Version: 2.1\nName: acme\nVersion: 1.0\n",
        f"{INFO}/WHEEL": b"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    pack(ctx, wheel, members, INFO)
    subprocess.run([need("unzip"), "-tq", wheel], check=True)
    install = ["pip", "install", "--no-index", "--no-cache", "--python", sys.executable, wheel]
    subprocess.run(
        [sys.executable, "-m", "uv", *install, "--target", tmp_path / "site"], check=True
    )
    assert {name: (tmp_path / "site" / name).read_bytes() for name in members} == members
