import gzip
import lzma
import os
import shutil
import time

import pytest

from polywheel._base import locks, state
from polywheel._base.errors import ToolchainError
from polywheel._fronts.cli.cache_tasks import all_items, remove_items, unused_items
from polywheel._steps.export import export_store
from polywheel._toolchains import bundle, cache
from tests.support.packages import snapshot
from tests.support.toolchains import (
    Fetcher,
    add_conda_package,
    commit,
    large_archive,
    sha256,
    tar,
    tar_gz,
)

KEY = state.key_of("anything")
OTHERS = [
    f"envs/py311-{KEY}-0123abcd/ready.json",
    f"headers/torch-{KEY}/a.h",
    f"pch/{KEY}/a.gch",
    f"dropin/{KEY}/polywheel/a.o",
    f"facts/{KEY}.json",
    "uv/archive-v0/x",
    "pycache/x.pyc",
    "wheelhouse/a-1-py3-none-any.whl",
]


def put(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("content")


def files_in(folder):
    found = (path for path in folder.rglob("*") if path.is_file() and path.stat().st_size)
    return sorted(str(path.relative_to(folder)) for path in found)


def age(folder, days):
    then = time.time() - days * 86400
    for path in folder.rglob("*"):
        os.utime(path, (then, then))


def clear(fetcher, **env):
    ctx = fetcher.context(**env)
    return remove_items(ctx, all_items(ctx))


@pytest.fixture
def stored(fetcher, server):
    return fetcher.declare(url=server.add("a.tgz", tar_gz())).fetch()


def test_clear_removes_every_area_and_keeps_the_first_fetches_digests(fetcher, stored):
    put(fetcher.store, *OTHERS, f"downloads/{KEY}.partial", f"toolchains/{KEY}.partial/tree/x")
    assert "mytool (any)" in [item.name for item in clear(fetcher)]
    assert files_in(fetcher.store) == ["polywheel.lock"]


def test_clear_leaves_what_it_did_not_make(fetcher, stored, tmp_path):
    theirs = ["notes.txt", "toolchains/gcc/bin/gcc", "downloads/a.tgz", "envs/mine/x", "uv/x"]
    put(fetcher.store, *theirs)
    put(tmp_path / "outside", f"{KEY}/x")
    (fetcher.store / "pch").symlink_to(tmp_path / "outside")
    (fetcher.store / "toolchains" / ("a" * 32)).symlink_to(tmp_path / "outside")
    (stored.root / "out").symlink_to(tmp_path / "outside")
    clear(fetcher)
    assert not stored.root.exists()
    assert all((fetcher.store / name).exists() for name in theirs)
    assert files_in(tmp_path / "outside") == [f"{KEY}/x"]


def test_an_empty_variable_means_the_usual_store_and_not_this_folder(
    fetcher, tmp_path, monkeypatch
):
    put(tmp_path / "here", *OTHERS)
    put(tmp_path / "home/.cache/polywheel", *OTHERS)
    monkeypatch.chdir(tmp_path / "here")
    clear(fetcher, POLYWHEEL_CACHE_DIR="", XDG_CACHE_HOME="", HOME=tmp_path / "home")
    assert (files_in(tmp_path / "here"), files_in(tmp_path / "home")) == (sorted(OTHERS), [])


def test_what_another_process_holds_stays(fetcher):
    put(fetcher.store, f"pch/{KEY}/a.gch", f"downloads/{KEY}.partial", f"downloads/{KEY}.version")
    with (
        locks.locked(fetcher.context(), fetcher.store / f"pch/{KEY}.lock", "", shared=True),
        locks.locked(fetcher.context(), fetcher.store / f"downloads/{KEY}.lock", ""),
    ):
        assert clear(fetcher) == []
    assert len(clear(fetcher)) == 3


def test_a_temporary_file_stays_until_it_is_old(fetcher):
    put(fetcher.store, "downloads/.0123456789ab.partial")
    assert clear(fetcher) == []
    age(fetcher.store, 1)
    assert len(clear(fetcher)) == 1


def test_verify_reads_git_snapshots(fetcher):
    put(fetcher.store, f"downloads/git-{'0' * 40}")
    for digit, content in enumerate([tar_gz()[:-1], b"", tar_gz()], 1):
        (fetcher.store / f"downloads/git-{str(digit) * 40}").write_bytes(content)
    assert [len(faults) for _, faults in cache.damage(fetcher.context())] == [1, 1, 1, 0]


def test_prune_goes_by_last_use_and_spares_the_projects_lock(fetcher, server, stored):
    ctx = fetcher.context()
    used = fetcher.declare(url=server.add("b.tgz", tar_gz({"b": ""}))).fetch()
    put(fetcher.store, *OTHERS)
    age(fetcher.store, 40)
    assert used.root.parent not in [item.path for item in unused_items(ctx, fetcher.project(), 30)]
    fetcher.fetch()
    put(fetcher.store, f"downloads/{KEY}.partial", OTHERS[0])
    remove_items(ctx, unused_items(ctx, None, 30))
    left = [item.area for item in all_items(ctx) if item.area != "facts"]
    assert left == ["toolchains", "downloads", "envs"]
    assert not (fetcher.store / f"facts/{KEY}.json").exists()
    assert used.root.exists() and not stored.root.exists()


@pytest.mark.parametrize(
    ("harm", "fault"),
    [
        (lambda root: (root / "share/data").write_text("dota"), "top/share/data was altered"),
        (lambda root: (root / "bin/tool").chmod(0o644), "top/bin/tool was altered"),
        (lambda root: (root / "bin/tool").unlink(), "top/bin/tool is missing"),
        (lambda root: (root / "new").touch(), "top/new was added"),
    ],
)
def test_verify_finds_damage(fetcher, stored, harm, fault):
    put(stored.root, "__pycache__/x.pyc")
    assert [faults for _, faults in cache.damage(fetcher.context())] == [[], []]
    harm(stored.root)
    assert [faults for _, faults in cache.damage(fetcher.context())] == [[fault], []]


def test_a_bundle_moves_every_kind_to_another_store(fetcher, server, ctx, tmp_path):
    commit(tmp_path / "repo", {"value": "1"})
    more = '[tool.polywheel.toolchains.b]\ngit = "../repo"\nrev = "main"\n'
    more += '[tool.polywheel.toolchains.c]\nconda = ["tool"]\n'
    more += f'channel = "{add_conda_package(server, "tool", "1.0")}"\n'
    fetcher.declare(url=server.add("a.tgz", tar_gz()), more=more).fetch_all()
    export_store(fetcher.context(), tmp_path / "bundle.tar")
    shutil.rmtree(tmp_path / "repo")
    server.requests.clear()
    fetcher.env = Fetcher(tmp_path / "far", ctx).env
    bundle.read(fetcher.context(), tmp_path / "bundle.tar")
    archive, repository, conda = fetcher.fetch_all(locked=True)
    assert (archive.root / "share/data").exists() and (repository.root / "value").exists()
    assert f"{tmp_path}/far/" in (conda.root / "bin/tool").read_text()
    assert server.requests == []


def test_the_stores_bundle_takes_the_newest_pin_and_names_what_it_leaves_out(fetcher, server):
    ctx, path = fetcher.context(), fetcher.root / "bundle.tar"
    fetcher.declare(url=server.add("a.tgz", tar_gz())).fetch()
    export_store(ctx, path)
    bundle.read(ctx, path)
    assert not any("leaves out" in text for text in fetcher.report.warnings)
    newer = tar_gz({"new": ""})
    fetcher.declare(url=server.add("a.tgz", newer), sha256=sha256(newer)).fetch()
    (pin,), _ = export_store(ctx, path)
    assert pin.downloads == (sha256(newer),)
    assert "leaves out one mytool" in fetcher.report.warnings[-1]


@pytest.mark.parametrize("compress", [gzip.compress, lzma.compress])
def test_a_bundle_may_be_compressed_and_damage_to_that_is_named(fetcher, server, compress):
    ctx, path = fetcher.context(), fetcher.root / "bundle.tar"
    fetcher.declare(url=server.add("a.tgz", large_archive())).fetch()
    pinned, _ = export_store(ctx, path)
    good = path.read_bytes()
    path.write_bytes(compress(good))
    assert bundle.read(ctx, path)[0] == pinned
    second = compress(good[200_000:])
    path.write_bytes(compress(good[:200_000]) + second[:10] + b"\xff" * 99)
    with pytest.raises(ToolchainError, match="not an intact bundle"):
        bundle.read(ctx, path)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda good: good.replace(tar_gz()[:20], bytes(20)), "wrong SHA-256"),
        (lambda good: good[: good.index(tar_gz()) + 9], "cut short"),
        (lambda good: good[: good.index(tar_gz()) - 512], "is missing"),
        (lambda good: good.replace(b'"version":1', b'"version":2'), "has format 2"),
        (lambda good: tar_gz(), "does not start with bundle.json"),
        (lambda good: b"<html>", "another kind of file"),
        (
            lambda good: tar({"bundle.json": '{"version":1,"members":{"../x":""}}', "../x": ""}),
            "does not belong",
        ),
    ],
)
def test_a_bad_bundle_changes_nothing(fetcher, stored, tmp_path, change, reason):
    path = tmp_path / "bundle.tar"
    export_store(fetcher.context(), path)
    path.write_bytes(change(path.read_bytes()))
    with pytest.raises(ToolchainError, match=reason):
        bundle.read(fetcher.context(POLYWHEEL_CACHE_DIR=tmp_path / "far"), path)
    assert not any(size for path, (size, _) in snapshot(tmp_path / "far").items() if path.is_file())
