"""Optional features: forced on, forced off, or found."""

import pytest

from polywheel._backends.features import FeatureQuery, resolve_features
from polywheel._base.errors import ConfigError, SdkError
from polywheel._toolchains.model import Toolchain
from tests.support.sdks import project_with, put
from tests.support.workspace import need

TABLE = '[tool.polywheel.features.kv-store]\nheaders = ["kv/c.h"]\nlibraries = ["kv"]\n'


def features_of(ctx, project, toolchains=()):
    query = FeatureQuery(ctx=ctx, project=project, platform=ctx.host, toolchains=tuple(toolchains))
    return resolve_features(query)


@pytest.fixture
def prefix(tmp_path):
    put(tmp_path / "pre fix/include/kv/c.h")
    return put(tmp_path / "pre fix/lib/libkv.so").parents[1]


@pytest.fixture
def feature(ctx, tmp_path):
    def run(extra="", toolchains=(), **variables):
        project = project_with(ctx, tmp_path, TABLE + extra)
        given = ctx.with_env({name: str(text) for name, text in variables.items()})
        return features_of(given, project, toolchains)[0]

    return run


def test_absent_is_off_and_says_how_to_build_it(feature):
    found = feature()
    assert not found.enabled
    for word in ("BUILD_WITH_KV_STORE=1", "kv/c.h", "KV_STORE_INCLUDE_DIR", "KV_STORE_LIB_DIR"):
        assert word in found.remedy


@pytest.mark.parametrize("separator", ";:")
def test_variables_hold_lists(feature, prefix, separator):
    found = feature(
        KV_STORE_INCLUDE_DIR=f"/nowhere{separator}{prefix}/include{separator}",
        KV_STORE_LIB_DIR=f"{prefix}/lib{separator}{prefix}",
    )
    assert found.enabled and found.flags.libraries == ("kv",)
    assert found.flags.include_dirs == (f"{prefix}/include",)
    assert found.runtime_dirs == (prefix / "lib", prefix)
    assert found.outside == ("libkv.so*",) and not found.bundled


def test_mooncakes_older_switch_needs_no_alias(ctx, tmp_path):
    project = project_with(ctx, tmp_path, TABLE.replace("kv-store", "mooncake"))
    older = ctx.with_env({"BUILD_MOONCAKE": "1"})
    with pytest.raises(SdkError, match="forced on by BUILD_MOONCAKE"):
        features_of(older, project)
    (newer,) = features_of(older.with_env({"BUILD_WITH_MOONCAKE": "0"}), project)
    assert newer.reason == "BUILD_WITH_MOONCAKE is off"


def test_off_wins_over_anything_found_or_broken(feature, prefix):
    assert not feature(CONDA_PREFIX=prefix, BUILD_WITH_KV_STORE="0").enabled
    assert not feature(KV_STORE_LIB_DIR="/nowhere", BUILD_WITH_KV_STORE="OFF").enabled
    with pytest.raises(ConfigError, match="neither on nor off"):
        feature(BUILD_WITH_KV_STORE="2")


def test_forced_on_and_missing_is_an_error(feature):
    with pytest.raises(
        SdkError, match=r"(?s)forced on by BUILD_WITH_KV_STORE.*no kv/c\.h, no libkv"
    ):
        feature(BUILD_WITH_KV_STORE="1")


def test_all_missing_features_are_reported_together(feature):
    other = '[tool.polywheel.features.other]\nheaders = ["other.h"]'
    with pytest.raises(SdkError, match=r"(?s)2 features.*kv/c\.h.*other\.h"):
        feature(other, BUILD_WITH_KV_STORE="1", BUILD_WITH_OTHER="1")


def test_an_unusable_variable_is_an_error_even_with_another_copy_at_hand(feature, prefix):
    with pytest.raises(SdkError, match=r"KV_STORE_LIB_DIR=/nowhere has no libkv\.so"):
        feature(CONDA_PREFIX=prefix, KV_STORE_LIB_DIR="/nowhere")


def test_one_variable_supplies_its_half(ctx, feature, prefix, tmp_path):
    headers = put(tmp_path / "elsewhere/kv/c.h").parents[1]
    found = feature(KV_STORE_INCLUDE_DIR=headers, LIBRARY_PATH=prefix / "lib")
    assert found.flags.include_dirs == (str(headers),) and found.runtime_dirs == (prefix / "lib",)
    assert not feature(KV_STORE_INCLUDE_DIR=headers).enabled
    assert "KV_STORE_INCLUDE_DIR is set" in ctx.report.warnings[0]


def test_it_is_found_in_a_toolchain_a_prefix_or_the_tables_folders(feature, prefix):
    assert "toolchain kv" in feature(toolchains=[Toolchain("kv", prefix, "", "")]).reason
    assert "CMAKE_PREFIX_PATH" in feature(CMAKE_PREFIX_PATH=prefix).reason
    assert feature('include-dirs = ["pre fix/include"]\nlibrary-dirs = ["pre fix/lib"]').enabled


def test_it_is_found_through_pkg_config(feature, prefix, tmp_path):
    need("pkg-config")
    text = f'Name: kv\nDescription: kv\nVersion: 3\nCflags: -I"{prefix}/include"\n'
    put(tmp_path / "pc/kv.pc", text + f'Libs: -L"{prefix}/lib" -lkv\n')
    found = feature(PKG_CONFIG_PATH=tmp_path / "pc")
    assert "pkg-config" in found.reason
    assert found.flags.library_dirs == (f"{prefix}/lib",)


def test_bundle_ships_the_library_and_an_archive_needs_no_shipping(feature, prefix):
    assert feature("bundle = true", CONDA_PREFIX=prefix).bundled == (prefix / "lib/libkv.so",)
    archive = (prefix / "lib/libkv.so").rename(prefix / "lib/libkv.a")
    found = feature("bundle = true", CONDA_PREFIX=prefix)
    assert found.flags.libraries == (str(archive),) and not found.bundled


def test_detection_can_be_turned_off(feature, prefix):
    assert not feature("detect = false", CONDA_PREFIX=prefix).enabled
    assert feature("detect = false", CONDA_PREFIX=prefix, BUILD_WITH_KV_STORE="1").enabled
