from pathlib import Path

from triton import _native


def test_the_package_records_its_backend():
    assert Path(_native.path("FLAGTREE_BACKEND")).read_text() == _native.info()["backend"]
