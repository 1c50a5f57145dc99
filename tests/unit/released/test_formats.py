"""Files of format 1 must open in every later release. Never regenerate tests/formats/1.

Release 0.1.0 wrote its dist/ for a project `acme`, in four builds:

- cpu passed its test. Its `acme/ops.so` needs libdriver.so, keeps to torch's stable ABI, and looks
  like a Python module although it is never imported.
- cuda failed its test. Its wheel has a device file for sm_80.
- cuda was built again with --debug.
- xpu had no SDK, so it is a host build.
"""

import json
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest

from tests.support.device_containers import fatbin
from tests.support.wheel_files import record_row
from tests.support.workspace import REPO

FORMAT_1 = REPO / "tests/formats/1"
PLATFORM = ("--platform", "linux-x86_64")
TOOLCHAINS = ("archive", "conda", "repository", "wheel")
CPU = "acme-1.0+cpu.torch2.10.stable-py3-none-manylinux_2_5_x86_64.whl"
CUDA = "acme-1.0+cuda-py3-none-any.whl"
HOST = "acme-1.0+xpu.host-py3-none-manylinux_2_5_x86_64.whl"
DEBUG = "debug/acme-1.0+cuda.debug-py3-none-any.whl"
ACME = """
[project]
name = "acme"
version = "1.0"
[tool.polywheel]
package = "acme"
[tool.polywheel.backends.cpu]
[tool.polywheel.backends.cuda]
[tool.polywheel.backends.xpu]
[tool.polywheel.backends.later]
device = "apu"
"""


@pytest.fixture
def own_store(tmp_path):
    return tmp_path / "store"


@pytest.fixture
def locked(workspace, own_store):
    """The project whose toolchains the stored lock pins, with an empty store and no network."""
    for name in ("pyproject.toml", "polywheel.lock"):
        shutil.copy(FORMAT_1 / name, workspace.root)
    workspace.env |= {"POLYWHEEL_OFFLINE": "1", "POLYWHEEL_CACHE_DIR": str(own_store)}
    return workspace


@pytest.fixture
def built(workspace):
    """A project whose dist/ is the stored one."""
    shutil.copytree(FORMAT_1 / "dist", workspace.root / "dist")
    workspace.write("pyproject.toml", ACME)
    workspace.write("acme/__init__.py", "from . import _native\n\n_native.load()\n")
    return workspace


def check_toolchains(project, *flags):
    roots = []
    for name in TOOLCHAINS:
        output = project.polywheel("fetch", "--name", name, *PLATFORM, *flags)
        roots.append(Path(output.splitlines()[-1]))
    archive, conda, repository, wheel = roots
    assert subprocess.check_output(archive / "bin/tool") == b"tool\n"
    assert subprocess.check_output(conda / "bin/tool").startswith(b"tool 1.0")
    assert (repository / "value").read_text() == "1"
    assert (wheel / "tool.py").read_text() == "version = '1.0'\n"


def read_manifest(folder):
    return json.loads((folder / "dist/manifest.json").read_text())


def repack(project, name, change):
    """Copy a stored wheel with `change` applied to its members, and with a RECORD to match."""
    with zipfile.ZipFile(FORMAT_1 / "dist" / name) as wheel:
        members = {member: wheel.read(member) for member in wheel.namelist()}
    (record,) = [member for member in members if member.endswith("/RECORD")]
    del members[record]
    change(members)
    rows = [record_row(member, data) for member, data in members.items()]
    members[record] = "".join([*rows, f"{record},,\n"])
    with zipfile.ZipFile(project.root / name, "w") as wheel:
        for member, data in members.items():
            wheel.writestr(member, data)
    return name


def drop_claim(members, claim):
    (name,) = [member for member in members if member.endswith("/polywheel.json")]
    claims = json.loads(members[name])
    assert claims.pop(claim)
    members[name] = json.dumps(claims).encode()


def test_the_lock_is_read_and_written_as_it_was(locked):
    lock, stored = locked.root / "polywheel.lock", (FORMAT_1 / "polywheel.lock").read_text()
    # Adding a pin and dropping it again makes polywheel write the stored pins twice.
    locked.write("extra.txt", "extra")
    locked.append("pyproject.toml", '[tool.polywheel.toolchains.extra]\nurl = "extra.txt"')
    locked.polywheel("lock", *PLATFORM)
    assert "extra.txt" in lock.read_text()
    shutil.copy(FORMAT_1 / "pyproject.toml", locked.root)
    locked.polywheel("lock", *PLATFORM)
    assert lock.read_text() == stored


def test_the_store_is_a_hit_and_verifies(locked, own_store):
    shutil.unpack_archive(FORMAT_1 / "store.tar.gz", own_store)
    check_toolchains(locked, "--locked")
    assert "4 items are intact" in locked.polywheel("cache.verify")
    for record in own_store.glob("toolchains/*/entry.json"):
        record.write_text('{"version": 2}')
    assert "has format 2" in locked.polywheel("fetch", TOOLCHAINS[0], *PLATFORM, ok=False)


def test_the_bundle_serves_a_project_that_has_no_lock(locked, own_store):
    (locked.root / "polywheel.lock").unlink()
    locked.polywheel("cache.import", FORMAT_1 / "bundle.tar")
    assert [path.name for path in own_store.glob("wheelhouse/*")] == ["tool-1.0-py3-none-any.whl"]
    check_toolchains(locked)


def test_the_index_follows_the_manifest(built):
    output = built.polywheel("index")
    index = built.root / "dist/index"
    published = sorted(str(path.relative_to(index)) for path in index.rglob("*.whl"))
    assert published == [f"cpu/simple/acme/{CPU}", f"cuda/simple/acme/{CUDA}"]
    assert f"{HOST}: a host build" in output
    assert f"{DEBUG}: a debug build" in output
    assert f"{CUDA} failed its tests" in output

    with (built.root / "dist" / CPU).open("ab") as wheel:
        wheel.write(b"more")
    assert "has changed since it was built" in built.polywheel("index", ok=False)


def test_clean_removes_the_wheels_that_the_manifest_lists(built):
    stranger = built.write("dist/other-1.0-py3-none-any.whl", "")
    built.polywheel("clean", "--backend", "cuda")
    assert [wheel.name for wheel in built.wheels()] == [CPU, HOST, stranger.name]
    assert list(read_manifest(built.root)["targets"]) == ["cpu-py311-torch2.10", "xpu-py311"]
    built.polywheel("clean")
    assert built.wheels() == [stranger]


def test_a_further_build_keeps_every_entry_of_the_manifest_whole(built):
    assert "warning" not in built.polywheel("wheel", "--backend", "later")
    stored, updated = read_manifest(FORMAT_1), read_manifest(built.root)
    for table in ("wheels", "targets"):
        assert len(updated[table]) == len(stored[table]) + 1
        for name, entry in stored[table].items():
            # A later release may add keys.
            assert {key: updated[table][name][key] for key in entry} == entry


def test_the_stored_wheels_pass_the_audit(built):
    assert built.polywheel("audit", *built.wheels()).count(": passed") == 4


@pytest.mark.parametrize(
    ("claim", "fault"),
    [("outside", "needs libdriver.so"), ("not-imported", "acme/ops.so is a CPython module")],
)
def test_the_audit_excuses_only_what_the_wheel_claims(workspace, claim, fault):
    wheel = repack(workspace, CPU, lambda members: drop_claim(members, claim))
    assert fault in workspace.polywheel("audit", wheel, ok=False)


def call_unstable_function(members):
    # The names are equally long, so nothing else in the library moves.
    stable, unstable = b"aoti_torch_abi_version", b"_ZN2at12not_stable_xEv"
    members["acme/ops.so"] = members["acme/ops.so"].replace(stable, unstable)


def swap_device_code(members):
    (name,) = [member for member in members if member.endswith(".fatbin")]
    members[name] = fatbin("sm_75")


@pytest.mark.parametrize(
    ("claim", "name", "spoil", "fault"),
    [
        ("stable-abi", CPU, call_unstable_function, "outside torch's stable ABI"),
        ("archs", CUDA, swap_device_code, "no device code for sm_80"),
    ],
    ids=["stable-abi", "archs"],
)
def test_the_audit_holds_the_wheel_to_its_promises(workspace, claim, name, spoil, fault):
    assert fault in workspace.polywheel("audit", repack(workspace, name, spoil), ok=False)

    def spoil_and_promise_nothing(members):
        spoil(members)
        drop_claim(members, claim)

    workspace.polywheel("audit", repack(workspace, name, spoil_and_promise_nothing))
