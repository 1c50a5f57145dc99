import sys

import pytest
import steady
import torch


def test_doubled():
    assert torch.ops.steady.doubled(torch.arange(3.0)).tolist() == [0, 2, 4]
    with pytest.raises(RuntimeError, match="float32"):
        torch.ops.steady.doubled(torch.arange(3))
    with open("ran.txt", "a") as file:
        print(sys.version_info[1], torch.__version__[:4], steady.__name__, file=file)
