"""A small project that has every step, for the tests that disturb a build."""

import hashlib
import shutil

from tests.support.workspace import PROJECTS, Workspace


def whole_project(root, env):
    """Copy the tiny sample, and give it the plugin sample's script."""
    shutil.copytree(PROJECTS / "tiny", root)
    shutil.copytree(PROJECTS / "plugin" / "plugin", root / "plugin")
    project = Workspace(root, dict(env))
    project.write("plugin/kernel.c", "long kernel(void) { return 0; }\n")
    project.edit("csrc/value.c", "long value", "long kernel(void);\nlong value")
    project.edit("csrc/value.c", "VALUE;", "VALUE + kernel();")
    project.append(
        "pyproject.toml",
        """
        defines = ["SETTING=0"]

        [tool.polywheel.plugin]
        script = "plugin/build.sh"
        outputs = ["libkernels.a"]
        """,
    )
    return project


def digests(project):
    """Return the SHA-256 of each wheel in dist/, by file name."""
    wheels = project.wheels()
    return {wheel.name: hashlib.sha256(wheel.read_bytes()).hexdigest() for wheel in wheels}


def clean_build(project, root):
    """Build the project's sources as they are now, in a new folder, and return the digests."""
    shutil.copytree(project.root, root, ignore=shutil.ignore_patterns("build", "dist"))
    copy = Workspace(root, project.env)
    copy.polywheel("wheel")
    return digests(copy)
