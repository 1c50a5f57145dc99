"""SDKs and features are looked for in the folders of the query's platform, not the host's."""

from pathlib import Path

import pytest

from polywheel._backends.cuda import toolkit as cuda_toolkits
from polywheel._backends.features import FeatureQuery, find_feature
from polywheel._backends.rocm import toolkit as rocm_toolkits
from polywheel._backends.sdk.model import FoundPart, PartSearch, Place
from polywheel._backends.sdk.usage import usage_requirements
from polywheel._config.backend_tables import PartTable
from tests.support.sdks import AARCH64, X86_64, cuda_toolkit, project_with, put, query_for, script

BOTH_PLATFORMS = pytest.mark.parametrize("platform", [X86_64, AARCH64], ids=["x86_64", "aarch64"])


@pytest.mark.parametrize(("platform", "target"), [(X86_64, "x86_64"), (AARCH64, "sbsa")])
def test_a_cuda_toolkit_with_two_targets_gives_the_platforms(ctx, tmp_path, platform, target):
    root = tmp_path / "cuda"
    for name in ("x86_64", "sbsa"):
        cuda_toolkit(root, "13.0", f"targets/{name}-linux/include", f"targets/{name}-linux/lib")
    query = query_for(ctx.with_env({"CUDA_HOME": str(root)}), None, "cuda", platform=platform)
    toolkit = cuda_toolkits.find_sdk(query).searches[0].found
    assert toolkit.include_dirs == (root / f"targets/{target}-linux/include",)
    assert toolkit.library_dirs == (root / f"targets/{target}-linux/lib",)


@BOTH_PLATFORMS
def test_a_rocm_in_debians_layout_gives_the_platforms_libraries(ctx, tmp_path, platform):
    root = tmp_path / "usr"
    script(root / "bin/hipcc", "")
    for multiarch in ("x86_64-linux-gnu", "aarch64-linux-gnu"):
        put(root / "lib" / multiarch / "libamdhip64.so.6.3")
        put(root / "lib" / multiarch / "amdgcn/bitcode/ocml.bc")
    ctx = ctx.with_env({"ROCM_HOME": str(root), "HIP_DEVICE_LIB_PATH": ""})
    query = query_for(ctx, None, "rocm", platform=platform)
    toolkit = rocm_toolkits.find_sdk(query).searches[0].found
    folder = root / f"lib/{platform.machine}-linux-gnu"
    assert toolkit.libraries == (folder / "libamdhip64.so.6.3",)
    assert rocm_toolkits.find_device_libraries(ctx, platform, root) == folder / "amdgcn/bitcode"


@BOTH_PLATFORMS
def test_a_feature_is_looked_for_in_the_platforms_system_folders(ctx, tmp_path, platform):
    project = project_with(ctx, tmp_path, '[tool.polywheel.features.kv]\nheaders = ["no/such.h"]')
    search = find_feature(FeatureQuery(ctx=ctx, project=project, platform=platform), "kv")
    system = search.rejections[-1].place
    folders = (*system.include_dirs, *system.library_dirs)
    assert [folder for folder in folders if folder.name.endswith("-linux-gnu")] == [
        Path(f"/usr/include/{platform.machine}-linux-gnu"),
        Path(f"/usr/lib/{platform.machine}-linux-gnu"),
    ]


def test_only_the_platforms_own_system_folders_need_no_flag(ctx):
    found = FoundPart(
        place=Place(origin="a test", root=Path("/usr")),
        include_dirs=(Path("/usr/include/aarch64-linux-gnu"),),
        library_dirs=(Path("/usr/lib/aarch64-linux-gnu"),),
        programs=(),
        headers=(),
        libraries=(),
    )
    search = PartSearch(name="kv", part=PartTable(bundle=True), found=found, rejections=())
    native = usage_requirements(ctx, AARCH64, [search]).flags
    assert (native.include_dirs, native.library_dirs) == ((), ())
    foreign = usage_requirements(ctx, X86_64, [search]).flags
    assert foreign.include_dirs == ("/usr/include/aarch64-linux-gnu",)
    assert foreign.library_dirs == ("/usr/lib/aarch64-linux-gnu",)
