"""Files of format 1 must open in every later release. Never regenerate tests/formats/1."""

import shutil
import subprocess

import pytest

from polywheel._base.errors import ToolchainError
from polywheel._toolchains import bundle, cache, lockfile
from tests.support.workspace import REPO

FORMAT_1 = REPO / "tests/formats/1"
PLATFORM = "linux-x86_64"


@pytest.fixture
def fetcher(fetcher):
    for name in ("pyproject.toml", "polywheel.lock"):
        shutil.copy(FORMAT_1 / name, fetcher.root)
    fetcher.env["POLYWHEEL_OFFLINE"] = "1"
    return fetcher


def check(toolchains):
    archive, conda, repository, wheel = (toolchain.root for toolchain in toolchains)
    assert subprocess.check_output(archive / "bin/tool") == b"tool\n"
    assert subprocess.check_output(conda / "bin/tool").startswith(b"tool 1.0")
    assert (repository / "value").read_text() == "1"
    assert (wheel / "tool.py").read_text() == "version = '1.0'\n"


def test_the_lock_is_read_and_written_as_it_was(tmp_path):
    pins = lockfile.read(FORMAT_1 / "polywheel.lock")
    assert [pin.source for pin in pins] == ["url", "conda", "git", "pypi"]
    lockfile.write(tmp_path / "lock", pins)
    assert (tmp_path / "lock").read_text() == (FORMAT_1 / "polywheel.lock").read_text()


def test_the_store_is_a_hit_and_verifies(fetcher):
    shutil.unpack_archive(FORMAT_1 / "store.tar.gz", fetcher.store)
    check(fetcher.fetch_all("cpu", PLATFORM, locked=True))
    assert [faults for _, faults in cache.damage(fetcher.context())] == [[]] * 4
    for record in fetcher.store.glob("toolchains/*/entry.json"):
        record.write_text('{"version": 2}')
    with pytest.raises(ToolchainError, match="has format 2"):
        fetcher.fetch_all("cpu", PLATFORM)


def test_the_bundle_serves_a_project_that_has_no_lock(fetcher):
    fetcher.lock.unlink()
    _, wheels = bundle.read(fetcher.context(), FORMAT_1 / "bundle.tar")
    assert [path.name for path in fetcher.store.glob("wheelhouse/*")] == wheels != []
    check(fetcher.fetch_all("cpu", PLATFORM))
