"""Small real libraries, and wheels packed by hand as another tool would pack them."""

import base64
import hashlib
import platform
import subprocess
import sysconfig
import zipfile

from polywheel._wheels.audit.policy import Policy
from tests.support.workspace import need


def library(path, source, *flags):
    """Compile C source into a shared library. It keeps every library that it is linked with."""
    path.parent.mkdir(parents=True, exist_ok=True)
    command = [need("cc"), "-shared", "-fPIC", f"-I{sysconfig.get_path('include')}", "-o", path]
    command += ["-x", "c", "-", "-x", "none", "-Wl,--no-as-needed", *flags]
    subprocess.run(command, input=source, text=True, check=True)
    return path


def module(path, calls="PyLong_FromLong", *flags):
    """Compile what the audit takes for an extension module, which calls one function."""
    name = path.name.partition(".")[0]
    source = f"void *{calls}(long); void *PyInit_{name}(void) {{ return {calls}(0); }}"
    return library(path, source, *flags)


def record_row(name, data):
    digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
    return f"{name},sha256={digest},{len(data)}\n"


def hand_packed(path, members=(), metadata="", change=None):
    """Write a correct wheel. `change` may then spoil its members, RECORD among them."""
    name, version, tags = path.stem.split("-", 2)
    info = f"{name}-{version}.dist-info"
    content = {
        key: data if isinstance(data, bytes) else data.read_bytes()
        for key, data in dict(members).items()
    }
    content[f"{info}/METADATA"] = (
        f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{metadata}".encode()
    )
    content[f"{info}/WHEEL"] = f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tags}\n".encode()
    rows = "".join(record_row(key, data) for key, data in content.items())
    content[f"{info}/RECORD"] = f"{rows}{info}/RECORD,,\n".encode()
    if change:
        change(content)
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as wheel:
        for key, data in content.items():
            wheel.writestr(key, data)
    return path


def payload(path):
    """Return a wheel's files outside its dist-info folder."""
    with zipfile.ZipFile(path) as wheel:
        return {name: wheel.read(name) for name in wheel.namelist() if ".dist-info/" not in name}


def described(path, file="METADATA"):
    with zipfile.ZipFile(path) as wheel:
        (name,) = (name for name in wheel.namelist() if name.endswith(f".dist-info/{file}"))
        return wheel.read(name).decode()


def host_policy(**claims):
    """The policy of a wheel for this machine."""
    return Policy(machine=platform.machine(), **claims)
