import importlib
import platform
import sys

import pytest


@pytest.mark.parametrize("name", ["infer", "infer_lean", "infer_dispatch"])
def test_each_runtime_reaches_its_own_library_under_this_python(name):
    runtime = importlib.import_module(name)
    assert runtime.describe() == (name, sys.version_info[:2])
    assert platform.python_version().startswith(runtime.bindings.BUILT_FOR)
    assert runtime.__version__ == "10.1"
