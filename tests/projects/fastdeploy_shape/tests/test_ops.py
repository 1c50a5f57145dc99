import paddle
from fastops import ops


def test_the_plugins_kernel():
    assert ops.fastops_twice(paddle.to_tensor([1.0, 2.5], place="cpu")).tolist() == [2.0, 5.0]


def test_the_sdks_libraries():
    assert ops.fastops_sdk_sum(paddle.to_tensor([0.0], place="cpu")).tolist() == [54320.0]
