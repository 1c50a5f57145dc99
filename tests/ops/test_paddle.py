"""The Paddle bindings against NumPy. The kernels' finer points are in test_torch.py."""

import numpy as np
import paddle
import pytest

from polywheel_ops import gather_blocks, rms_norm, silu_and_mul

SHAPES = [(1,), (2, 3, 33), (5, 257), (0, 8), (4, 0)]


@pytest.fixture
def random(device, dtype):
    generator = np.random.default_rng(0)

    def make(*shape):
        return paddle.to_tensor(generator.standard_normal(shape, "float32"), dtype, device)

    return make


def wide(tensor):
    return tensor.astype("float32").numpy().astype("float64")


def check(actual, expected, like):
    assert (actual.dtype, actual.shape) == (like.dtype, list(expected.shape))
    tolerance = 1e-5 if like.dtype == paddle.float32 else 2**-8
    np.testing.assert_allclose(wide(actual), expected, rtol=tolerance)


def check_rms_norm(x, weight):
    mean = np.square(wide(x)).sum(-1, keepdims=True) / max(x.shape[-1], 1)
    check(rms_norm(x, weight, 0.25), wide(x) / np.sqrt(mean + 0.25) * wide(weight), x)


def check_silu_and_mul(x):
    gate, up = np.split(wide(x), 2, axis=-1)
    check(silu_and_mul(x), gate / (1 + np.exp(-gate)) * up, x)


def check_gather_blocks(cache, ids):
    on_device = paddle.to_tensor(np.array(ids, "int64"), place=cache.place)
    check(gather_blocks(cache, on_device), wide(cache)[ids], cache)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_rms_norm(random, shape):
    check_rms_norm(random(*shape), random(shape[-1]))


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_silu_and_mul(random, shape):
    check_silu_and_mul(random(*shape[:-1], 2 * shape[-1]))


@pytest.mark.parametrize("ids", [[4, 0, 4, 2], []], ids=["repeated", "none"])
def test_gather_blocks(random, ids):
    check_gather_blocks(random(5, 3, 7), ids)


def test_views(random):
    view = random(10, 6).transpose([1, 0])
    assert not view.is_contiguous()
    check_rms_norm(view, random(20)[::2])
    check_silu_and_mul(random(10, 6).transpose([1, 0]))
    check_gather_blocks(random(4, 9)[1:, 2:], [2, 0])


def test_a_wrong_argument_raises():
    ones = paddle.ones([2, 3])
    with pytest.raises(ValueError, match="x must be float32 or bfloat16"):
        silu_and_mul(paddle.ones([2, 4], "float64"))
    with pytest.raises(ValueError, match="weight must have shape"):
        rms_norm(ones, ones)
    with pytest.raises(IndexError, match="block id 2 is out of range for 2 blocks"):
        gather_blocks(ones, paddle.to_tensor([2]))
