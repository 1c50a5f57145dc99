import importlib.util
import json
import platform
import subprocess
import sys
from pathlib import Path

import pytest

from polywheel._backends.model import Arch
from polywheel._base.errors import AuditError, ConfigError
from polywheel._plan.model import Module
from polywheel._wheels.audit import audit
from polywheel._wheels.audit.wheel_file import Demands, audit_file
from tests.support.device_containers import fatbin
from tests.support.wheel_files import hand_packed, host_policy, library, module

PURE = "acme-1.0-py3-none-any.whl"
NATIVE = f"acme-1.0-py3-none-linux_{platform.machine()}.whl"
INFO = "acme-1.0.dist-info"


def refusal(ctx, path, **demands):
    with pytest.raises(AuditError) as caught:
        audit_file(ctx, path, Demands(**demands))
    return str(caught.value)


def swapping(name, old, new):
    return lambda files: files.update({name: files[name].replace(old, new)})


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        (lambda files: files.update({"acme/a.py": b"a = 2"}), "acme/a.py is not the file that"),
        (lambda files: files.update({"acme/b.py": b""}), "RECORD does not list acme/b.py"),
        (lambda files: files.pop("acme/a.py"), "RECORD lists acme/a.py, which is not there"),
        (lambda files: files.pop(f"{INFO}/RECORD"), "it has no RECORD"),
        (lambda files: files.pop(f"{INFO}/WHEEL"), "has no WHEEL"),
        (lambda files: files.update({"../a": b""}), "'../a' is not a plain relative path"),
        (lambda files: files.update({"b-1.dist-info/WHEEL": b""}), "2 .dist-info folders"),
        (lambda files: files.update({"acme-2.data/scripts/a": b""}), "under acme-1.0.data"),
        (lambda files: files.update({f"{INFO}/polywheel.json": b"{"}), "polywheel.json in"),
        (lambda files: files.update({f"{INFO}/polywheel.json": b'{"format": 2}'}), "a newer"),
        (swapping(f"{INFO}/RECORD", b",5\n", b",6\n"), "acme/a.py is not the file that"),
        (swapping(f"{INFO}/RECORD", b"sha256=", b"md5="), "no SHA-256 or better"),
        (swapping(f"{INFO}/RECORD", b",5\n", b"\n"), "line 1 of RECORD"),
        (swapping(f"{INFO}/WHEEL", b"py3-none", b"py2-none"), "WHEEL says py2-none-any"),
        (swapping(f"{INFO}/WHEEL", b"py3-none", b"-none"), "WHEEL says -none-any"),
        (swapping(f"{INFO}/WHEEL", b"py3-none", b"py3"), "WHEEL says py3-any"),
        (swapping(f"{INFO}/METADATA", b"Version: 1.0", b"Version: 2.0"), "METADATA says acme 2.0"),
    ],
)
def test_what_is_spoiled_is_named(ctx, tmp_path, change, fault):
    assert fault in refusal(ctx, hand_packed(tmp_path / PURE, {"acme/a.py": b"a = 1"}, "", change))


def test_a_record_with_crlf_and_a_signature_passes(ctx, tmp_path):
    def change(files):
        swapping(f"{INFO}/RECORD", b"\n", b"\r\n")(files)
        files[f"{INFO}/RECORD.jws"] = b"{}"

    assert audit_file(ctx, hand_packed(tmp_path / PURE, change=change), Demands()).platform is None


def test_what_is_no_wheel_is_refused(ctx, tmp_path):
    whole = hand_packed(tmp_path / PURE, {"acme/a.py": b"a = 1"}).read_bytes()
    for data in (b"", b"<html>404</html>", whole[:-30], whole.replace(b"a = 1", b"a = 2")):
        (tmp_path / PURE).write_bytes(data)
        assert "cannot be read as a wheel" in refusal(ctx, tmp_path / PURE)
    assert "not named like a wheel" in refusal(ctx, tmp_path / "acme.zip")


@pytest.mark.parametrize("soname", ["libtorch_cpu.so", "libcuda.so.1", "libcudart.so.13"])
def test_frameworks_and_drivers_are_outside_any_wheel(ctx, tmp_path, soname):
    needed = library(tmp_path / soname, "", f"-Wl,-soname,{soname}")
    wheel = hand_packed(tmp_path / NATIVE, {"acme/a.so": library(tmp_path / "a.so", "", needed)})
    assert audit_file(ctx, wheel, Demands()).outside == (soname,)


@pytest.mark.parametrize("requirement", ["Acme.Libs==1.0", "Acme.Libs (>=1.0.*)"])
def test_a_private_library_may_come_from_a_flag_or_a_required_wheel(ctx, tmp_path, requirement):
    needed = library(tmp_path / "libp.so", "", "-Wl,-soname,libp.so")
    members = {"acme/a.so": library(tmp_path / "a.so", "", needed)}
    wheel = hand_packed(tmp_path / NATIVE, members, f"Requires-Dist: {requirement}\n")
    hand_packed(tmp_path / NATIVE.replace("acme", "other"), {"other/libp.so": needed})
    assert "acme/a.so needs libp.so" in refusal(ctx, wheel)
    assert audit_file(ctx, wheel, Demands(outside=("libp.*",))).outside == ("libp.so",)
    hand_packed(tmp_path / NATIVE.replace("acme", "acme_libs"), {"acme_libs/libp.so": needed})
    assert audit_file(ctx, wheel, Demands()).outside == ("libp.so",)


def test_what_passed_in_a_build_passes_again_by_its_own_claims(ctx, tmp_path):
    sibling = library(tmp_path / "libk.so", "", "-Wl,-soname,libk.so")
    members = {"acme/ops.so": module(tmp_path / "ops.so", "PyLong_FromLong", sibling)}
    members["acme/k"] = fatbin("sm_80")
    policy = host_policy(
        provided=("libk.so",),
        modules={"acme/ops.so": Module("acme.ops", Path(), "none", True, "2.10")},
        archs=(Arch("xpu3", "xpu3", ("xpu3",)), Arch("sm_80", "sm80", ("8.0",))),
    )
    files = audit(ctx, members, policy).dist_info_files
    claims = {f"{INFO}/{name}": data for name, data in files.items()}
    wheel = hand_packed(tmp_path / NATIVE, members | claims)
    assert audit_file(ctx, wheel, Demands()).outside == ("libk.so",)
    hand_packed(wheel, members | claims | {"acme/k": fatbin("sm_75")})
    assert "no device code for sm_80" in refusal(ctx, wheel)


def test_archs_and_a_budget_can_be_demanded(ctx, tmp_path):
    wheel = hand_packed(tmp_path / PURE, {"acme/k": fatbin("sm_80", "sm_90a", code=bytes(3000))})
    assert audit_file(ctx, wheel, Demands(archs=("8.0", "sm_90a"))).device_code == (
        "sm_80",
        "sm_90a",
    )
    assert "no device code for sm_100" in refusal(ctx, wheel, archs=("10.0",))
    assert "3.0 kB  sm_90a" in refusal(ctx, wheel, size_budget="5 kB")
    with pytest.raises(ConfigError, match="'banana' is not an arch"):
        audit_file(ctx, wheel, Demands(archs=("banana",)))


def test_the_verdict_on_real_modules_is_that_of_auditwheels_own_command(ctx, tmp_path):
    files = [
        Path(importlib.util.find_spec(name).origin) for name in ("msgspec._core", "zlib_ng.zlib_ng")
    ]
    python = "cp{}{}".format(*sys.version_info)
    path = tmp_path / NATIVE.replace("py3-none", f"{python}-{python}")
    wheel = hand_packed(path, {f"acme/{file.name}": file for file in files})
    shown = subprocess.check_output([sys.executable, "-m", "auditwheel", "show", "--json", wheel])
    assert audit_file(ctx, wheel, Demands()).platform == json.loads(shown)["overall_tag"]
