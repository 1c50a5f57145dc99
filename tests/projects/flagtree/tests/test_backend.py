from triton import _native


def test_the_package_records_its_backend():
    assert _native.path("FLAGTREE_BACKEND").read_text() == _native.info()["backend"]
