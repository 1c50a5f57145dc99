"""Which backend `pip install .` builds."""

import pytest

from polywheel._backends.choice import choose_backend
from polywheel._backends.sdk import places
from polywheel._base.errors import ConfigError, SdkError
from polywheel._plan import matrix
from polywheel._plan.options import Options
from tests.support.sdks import cuda_toolkit, kunlunxin_sdk, project_with, put


@pytest.fixture
def choose(ctx, tmp_path):
    def run(names="cpu cuda rocm xpu", **variables):
        tables = "".join(f"[tool.polywheel.backends.{name}]\n" for name in names.split())
        project = project_with(ctx, tmp_path, tables)
        return choose_backend(ctx.with_env({k: str(v) for k, v in variables.items()}), project)

    return run


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"POLYWHEEL_BACKEND": "XPU"}, "xpu"),
        ({"POLYWHEEL_BACKEND": "none"}, None),
        ({"POLYWHEEL_BACKEND": "rocm", "BUILD_WITH_HIP": "1"}, "rocm"),
        ({"NO_NATIVE_EXT": "1", "BUILD_WITH_CUDA": "1"}, None),
        ({"NO_GPU_EXT": "Yes", "BUILD_WITH_CUDA": "1"}, "cpu"),
        ({"BUILD_WITH_HIP": "ON", "BUILD_WITH_CUDA": ""}, "rocm"),
        ({"BUILD_WITH_XPU": "1", "BUILD_WITH_CUDA": "0"}, "xpu"),
    ],
)
def test_variables_decide_with_no_fallback(ctx, choose, variables, expected):
    assert choose(**variables) == expected
    assert next(iter(variables)) in ctx.report.notes[0]


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"BUILD_WITH_CUDA": "1", "BUILD_WITH_HIP": "1"}, "BUILD_WITH_CUDA .* BUILD_WITH_HIP"),
        ({"POLYWHEEL_BACKEND": "cuda", "BUILD_WITH_CUDA": "0"}, "BUILD_WITH_CUDA is off"),
        ({"BUILD_WITH_ASCEND": "1"}, "ascend is not configured"),
        ({"POLYWHEEL_BACKEND": "cdua"}, "did you mean cuda"),
        ({"BUILD_WITH_CUDA": "maybe"}, "neither on nor off"),
    ],
)
def test_contradictions_and_mistakes_are_errors(choose, variables, message):
    with pytest.raises(ConfigError, match=message):
        choose(**variables)


def test_detection_prefers_another_vendors_sdk_to_an_nvcc(choose, tmp_path):
    home = cuda_toolkit(tmp_path / "cuda", "13.0")
    assert choose("cpu cuda xpu", CUDA_HOME=home) == "cuda"
    assert choose("cpu cuda xpu", CUDA_HOME=home, **kunlunxin_sdk(tmp_path / "sdk")) == "xpu"
    assert choose("cpu cuda xpu", CUDA_HOME=home, BUILD_WITH_CUDA="0") == "cpu"


def test_headers_alone_are_no_sdk(choose, tmp_path, monkeypatch):
    monkeypatch.setattr(places, "from_default_roots", lambda *_: ())
    for name in ("hip_runtime.h", "hip_version.h"):
        put(tmp_path / "include/hip" / name)
    assert choose("cpu rocm", CPATH=tmp_path / "include", PATH="", ROCM_PATH="") == "cpu"


def test_the_switches_choose_a_tasks_backends_unless_a_flag_does(ctx, tmp_path):
    tables = "".join(f"[tool.polywheel.backends.{name}]\n" for name in ("cpu", "cuda", "rocm"))
    project = project_with(ctx, tmp_path, tables)

    def built(*flag, **variables):
        cells = matrix.cells(ctx.with_env(variables), project, Options(backends=flag))
        return [cell.backend for cell in cells]

    assert built(BUILD_WITH_CUDA="0") == ["cpu", "rocm"]
    assert built(BUILD_WITH_CUDA="1", BUILD_WITH_HIP="1") == ["cuda", "rocm"]
    assert built("cuda", BUILD_WITH_CUDA="0") == ["cuda"]
    with pytest.raises(ConfigError, match="xpu is not configured"):
        built(BUILD_WITH_XPU="1")
    with pytest.raises(ConfigError, match="no backend is left"):
        built(BUILD_WITH_ROCM="1", BUILD_WITH_HIP="0")


def test_with_nothing_detected(choose):
    assert choose("xpu cpu") == "cpu"
    assert choose("xpu") == "xpu"
    assert choose("xpu", NO_GPU_EXT="1") is None
    with pytest.raises(SdkError, match="set POLYWHEEL_BACKEND to one of xpu, ascend"):
        choose("xpu ascend")
