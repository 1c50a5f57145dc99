import debuggable


def test_sum():
    assert debuggable.sum_of_zeros(5) == 0
