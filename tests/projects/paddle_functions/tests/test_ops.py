import paddle
from padded import ops


def test_an_op_with_two_outputs():
    total, product = ops.sum_and_product(paddle.to_tensor([2.0]), b=paddle.to_tensor([5.0]))
    assert (total.item(), product.item()) == (7, 10)


def test_an_op_in_place_with_an_attribute():
    x = paddle.to_tensor([1.0, 2.0])
    ops.shift(x, amount=0.5)
    assert x.tolist() == [1.5, 2.5]


def test_bindings_lie_beside_the_ops():
    assert ops.answer() == 42
    assert ops.__all__ == ["shift", "sum_and_product", "answer"]
