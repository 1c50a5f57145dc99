"""Drives a project's setup.py, directly or through the hooks that installers call."""

import email
import re
import sys
import zipfile

SETUP = "from polywheel.setuptools import setup\n\nsetup({})\n"


def hook(project, name, *args, **options):
    """Call one hook of setuptools' backend. Return its answer, or its output if it must fail."""
    code = f"from setuptools import build_meta; print('\\n=>', build_meta.{name}(*{args!r}))"
    output = project.run(sys.executable, "-c", code, **options)
    assert "Traceback (most recent call last)" not in output, output
    return output.rpartition("\n=> ")[2].strip()


def wheel_metadata(wheel):
    with zipfile.ZipFile(wheel) as archive:
        (name,) = (name for name in archive.namelist() if name.endswith("/METADATA"))
        return email.message_from_bytes(archive.read(name))


def switch_to_drop_in(project):
    """Make the one change that a project needs."""
    path = project.root / "setup.py"
    pattern = r"from torch\.utils(?=\.cpp_extension import| import cpp_extension)"
    text, count = re.subn(pattern, "from polywheel", path.read_text())
    assert count == 1
    path.write_text(text)
