"""A bundle carries a whole build to a machine that has no network and an empty store."""

import os
import shutil
import subprocess
import sys
import tarfile

import pytest

from tests.support.repository import copy_repository
from tests.support.toolchains import sha256, tar_gz
from tests.support.workspace import PROJECTS, need

UNSHARE = ("unshare", "--map-root-user", "--net")
# Even a machine with no network has loopback, on which the library's tests start a server.
NO_NETWORK = (*UNSHARE, "sh", "-c", 'ip link set lo up && exec "$@"', "sh")


def move_and_build(workspace, tmp_path, *flags):
    bundle = tmp_path / "bundle.tar"
    exported = workspace.polywheel("cache.export", bundle, *flags)
    workspace.env = {
        k: text for k, text in workspace.env.items() if not k.startswith(("PIP_", "UV_"))
    }
    workspace.env |= {"POLYWHEEL_CACHE_DIR": str(tmp_path / "far"), "PIP_CONFIG_FILE": os.devnull}
    shutil.rmtree(workspace.root / "build")
    assert "POLYWHEEL_OFFLINE" in workspace.polywheel(
        "fetch", *flags, ok=False, POLYWHEEL_OFFLINE=1
    )
    workspace.polywheel("cache.import", bundle)
    bundle.unlink()
    need("unshare"), need("ip")
    isolated = subprocess.run([*UNSHARE, "true"]).returncode == 0
    prefix = NO_NETWORK if isolated else ("env", "POLYWHEEL_OFFLINE=1")
    workspace.write("noxfile.py", "import polywheel.nox\n\npolywheel.nox.register()\n")
    assert "passed" in workspace.run(*prefix, sys.executable, "-m", "nox", "-s", "build-cpu")
    return exported


@pytest.fixture
def sdist_only(tmp_path):
    """A folder that offers one package, as an sdist whose build needs setuptools."""
    source = tmp_path / "plain-1.0"
    source.mkdir()
    (source / "plain.py").write_text("")
    (source / "pyproject.toml").write_text('[project]\nname = "plain"\nversion = "1.0"\n')
    (tmp_path / "links").mkdir()
    with tarfile.open(tmp_path / "links/plain-1.0.tar.gz", "w:gz") as archive:
        archive.add(source, source.name)
    return tmp_path / "links"


def test_toolchains_and_packages_of_every_kind(fetcher, server, tmp_path, sdist_only):
    shutil.copytree(PROJECTS / "tiny", fetcher.root, dirs_exist_ok=True)
    fetcher.configure('build-requires = ["plain"]')
    fetcher.write("plugin/build.sh", 'set -e\n"$TOOL"\nccache --version\nninja --version\n')
    fetcher.append(
        "pyproject.toml",
        f"""
        [tool.polywheel.plugin]
        script = "plugin/build.sh"
        [tool.polywheel.test]
        requires = ["six"]
        [tool.polywheel.toolchains]
        ccache = {{}}
        ninja = {{ pypi = ["ninja"], env = {{ PATH = "{{root}}/bin" }} }}
        [tool.polywheel.toolchains.mytool]
        url = "{server.add("a.tgz", tar_gz())}"
        sha256 = "{sha256(tar_gz())}"
        env = {{ TOOL = "{{root}}/bin/tool" }}
        """,
    )
    fetcher.env["UV_FIND_LINKS"] = str(sdist_only)
    assert "ccache, mytool, ninja" in move_and_build(fetcher, tmp_path)
    assert len(server.requests) == 1


def test_this_repository_with_torch(ctx, tmp_path):
    move_and_build(
        copy_repository(tmp_path / "repository", dict(ctx.env)), tmp_path, "--backend=cpu"
    )
