from tiny import _C


def test_value():
    assert _C.value() == 42
