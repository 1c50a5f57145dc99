"""Copies this repository, so that a test can build it as a contributor would."""

import os
import shutil
import subprocess

from tests.support.workspace import REPO, Workspace

_AUTHOR = ("-c", "user.name=test", "-c", "user.email=test@example.org")


def copy_repository(root, env):
    """Return a workspace that holds the files git tracks, as they are now, in one commit."""
    workspace = Workspace(root, env)
    listing = subprocess.run(["git", "ls-files", "-z"], cwd=REPO, capture_output=True, check=True)
    for name in map(os.fsdecode, listing.stdout.split(b"\0")[:-1]):
        if os.path.lexists(REPO / name):
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(REPO / name, root / name, follow_symlinks=False)
    workspace.run("git", "init", "--quiet")
    workspace.run("git", "add", "--force", ".")
    workspace.run("git", *_AUTHOR, "commit", "--quiet", "--no-gpg-sign", "--message", "Copy")
    return workspace
