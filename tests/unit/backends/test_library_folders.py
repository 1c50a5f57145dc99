"""The folders of symlinks that the linker gets in place of a toolkit's own."""

import os
from pathlib import Path

import pytest

from polywheel._backends.sdk.library_folders import for_linker
from tests.support.sdks import put


@pytest.fixture
def ctx(ctx, tmp_path):
    """A context with an empty store."""
    return ctx.with_env({"POLYWHEEL_CACHE_DIR": str(tmp_path / "store")})


def linked_from(ctx, folder, *names):
    """Put libraries in a folder, and return the folder that the linker gets for it."""
    for name in names:
        put(folder / name)
    (result,) = for_linker(ctx, ctx.host, [folder])
    return Path(result)


def test_a_folder_that_suits_the_linker_is_used_as_it_is(ctx, tmp_path):
    folder = tmp_path / "lib"
    assert linked_from(ctx, folder, "libx.so", "libx.so.1", "liby.a") == folder
    assert not ctx.store.exists()


def test_linker_names_are_added_and_the_compilers_runtime_is_hidden(ctx, tmp_path):
    folder = tmp_path / "lib"
    symlinks = linked_from(ctx, folder, "libx.so.1.2", "libx.so.1", "libstdc++.so")
    assert os.listdir(symlinks) == ["libx.so"]
    assert (symlinks / "libx.so").readlink() == folder / "libx.so.1"
    assert linked_from(ctx, folder) == symlinks
    assert sorted(os.listdir(linked_from(ctx, folder, "liby.so.2"))) == ["libx.so", "liby.so"]


def test_half_a_folder_is_never_published(ctx, tmp_path, monkeypatch):
    symlink_to = Path.symlink_to

    def fail_at_the_second(path, target):
        if path.name == "liby.so":
            raise OSError("the disk is full")
        symlink_to(path, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "symlink_to", fail_at_the_second)
        with pytest.raises(OSError, match="the disk is full"):
            linked_from(ctx, tmp_path / "lib", "libx.so.1", "liby.so.1")
    assert not list(ctx.store.rglob("libx.so"))
    assert sorted(os.listdir(linked_from(ctx, tmp_path / "lib"))) == ["libx.so", "liby.so"]


def test_a_symlink_that_went_missing_is_made_again(ctx, tmp_path):
    (linked_from(ctx, tmp_path / "lib", "libx.so.1") / "libx.so").unlink()
    assert os.listdir(linked_from(ctx, tmp_path / "lib")) == ["libx.so"]
