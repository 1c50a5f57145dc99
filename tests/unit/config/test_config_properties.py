"""Properties of the config reader and of the limits that it parses."""

import contextlib
import json
import typing

import msgspec
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from polywheel._base.errors import ConfigError
from polywheel._config.limits import glibc_of, parse_budget
from polywheel._config.load import load_project
from polywheel._config.model import Settings
from tests.support.wheel_files import module

SLOW = settings(deadline=None, suppress_health_check=list(HealthCheck))


WORDS = st.sampled_from(["cpu", "CPU", "a._C", "", "../x", "-O2 -g", "'", "torch==2", "2_28"])
TEXTS = WORDS | st.text(max_size=5)
ANYTHING = st.recursive(
    TEXTS | st.booleans() | st.integers(-9, 9) | st.just(3.5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXTS, inner, max_size=2),
    max_leaves=4,
)


@st.composite
def roughly(draw, kind):
    """Draw a value in the shape of a config type, with a wrong one here and there."""
    origin, args = typing.get_origin(kind), typing.get_args(kind)
    if draw(st.integers(0, 9)) == 9:
        return draw(ANYTHING)
    if origin is typing.Literal:
        return draw(st.sampled_from(args))
    if origin is dict:
        return draw(st.dictionaries(TEXTS, roughly(args[1]), max_size=2))
    if origin is tuple:
        return draw(st.lists(roughly(args[0]), max_size=2))
    if args:
        return draw(roughly(args[0]))
    if isinstance(kind, type) and issubclass(kind, msgspec.Struct):
        fields = draw(st.lists(st.sampled_from(msgspec.structs.fields(kind)), max_size=6))
        return {field.encode_name: draw(roughly(field.type)) for field in fields}
    return draw(st.booleans() if kind is bool else TEXTS)


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{toml(key)} = {toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(toml, value))}]"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


@settings(SLOW, max_examples=300)
@given(roughly(Settings))
def test_any_config_is_refused_with_a_remedy_or_reads_back_the_same(ctx, tmp_path, table):
    def read(data):
        text = f'project.name = "acme"\ntool.polywheel = {toml(data)}\n'
        (tmp_path / "pyproject.toml").write_text(text, encoding="utf-8")
        return load_project(ctx, tmp_path).settings

    def given_keys(value):
        if not isinstance(value, dict):
            return [given_keys(item) for item in value] if isinstance(value, tuple) else value
        return {key: given_keys(item) for key, item in value.items() if item is not None}

    try:
        found = read(table)
    except ConfigError as error:
        assert error.hint and error.details
    else:
        assert read(given_keys(msgspec.to_builtins(found))) == found


@given(st.integers(0, 10**6), st.integers(0, 3), st.booleans(), st.sampled_from(["", " "]))
def test_a_size_is_its_number_times_its_unit(number, power, binary, space):
    text = f"{number}{space}{['', 'k', 'M', 'G'][power]}{'i' * bool(binary and power)}B"
    expected = number * (1024 if binary else 1000) ** power
    assert {parse_budget(form) for form in (text, text.upper(), text.lower())} == {expected}


@given(st.text() | st.text("019. kKmgib", max_size=6))
@example("9" * 400)
@example("1 kİB")
def test_any_text_is_a_size_or_a_config_error(text):
    with contextlib.suppress(ConfigError):
        assert parse_budget(text) >= 0 and text.strip().isascii()


@given(st.integers(2, 9), st.integers(0, 999), st.sampled_from(["", "_x86_64", "_aarch64"]))
def test_every_spelling_of_a_glibc_means_the_same(major, minor, machine):
    forms = ("{}.{}", "{}_{}", " Manylinux_{}_{}" + machine)
    assert {glibc_of(form.format(major, minor)) for form in forms} == {(major, minor)}


@pytest.fixture(scope="module")
def binary(tmp_path_factory):
    return module(tmp_path_factory.mktemp("elf") / "a.so", "puts", "-w").read_bytes()
