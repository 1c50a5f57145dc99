import pytest
from hypothesis import given
from hypothesis import strategies as st

from polywheel._base.errors import ConfigError
from polywheel._plan.wheels.placeholders import Placeholders

NAMES = st.from_regex(r"[A-G][A-Z0-9_]{0,6}", fullmatch=True)
VALUES = st.text() | st.sampled_from(["##A##", r"\1", r"\g<0>", "##", "$HOME"])
PROSE = st.text(st.characters(exclude_characters="#", exclude_categories=["Cs"]))


@given(st.dictionaries(NAMES, VALUES, min_size=1), st.data())
def test_each_placeholder_becomes_its_value_and_nothing_else_changes(values, data):
    parts = data.draw(st.lists(st.tuples(PROSE, st.sampled_from(sorted(values)))))
    template = "".join(f"{prose}##{name}##" for prose, name in parts)
    expected = "".join(prose + values[name] for prose, name in parts)
    assert Placeholders(values).fill(template, "here") == expected


@given(st.text("#Ab_ \n"))
def test_any_text_can_be_escaped(text):
    assert Placeholders({}).fill(text.replace("#", "##HASH##"), "here") == text


@given(PROSE, NAMES, PROSE)
def test_an_unknown_placeholder_never_survives(before, name, after):
    with pytest.raises(ConfigError, match=f"unknown placeholder ##{name}##"):
        Placeholders({"MODULE": "lean"}).fill(f"{before}##{name}##{after}", "here")


@given(st.binary().filter(lambda data: b"#" not in data and b"\0" not in data))
def test_a_file_keeps_its_encoding_and_line_ends(data):
    filled = Placeholders({"A": "é"}).fill_file(b"\xef\xbb\xbf##a##\r\n" + data, "here")
    assert filled == b"\xef\xbb\xbf\xc3\xa9\r\n" + data


def test_a_binary_file_is_left_alone():
    assert Placeholders({}).fill_file(b"\0##A##", "here") == b"\0##A##"


def test_an_error_gives_the_line_and_the_known_names():
    with pytest.raises(ConfigError) as caught:
        Placeholders({"MODULE": "lean"}).fill("##MODULE##\n\n##MODUEL##\n", "setup.cfg")
    assert caught.value.message == "setup.cfg:3: unknown placeholder ##MODUEL##"
    assert caught.value.details == ("known: MODULE",)


@pytest.mark.parametrize(
    ("conditions", "holds"),
    [
        ([], True),
        (["ON", "!OFF", "module = lean", "MODULE!=full"], True),
        (["OFF"], False),
        (["!ON"], False),
        (["ON", "MODULE==full"], False),
        (["MODULE != lean"], False),
    ],
)
def test_conditions(conditions, holds):
    known = Placeholders({"ON": "1", "OFF": "Off", "MODULE": "lean"})
    assert known.conditions_hold(conditions, "when") is holds


@pytest.mark.parametrize("mistake", ["ONN", "ON and OFF", ""])
def test_a_mistake_behind_a_false_condition_is_still_an_error(mistake):
    with pytest.raises(ConfigError):
        Placeholders({"ON": "1", "OFF": "0"}).conditions_hold(["OFF", mistake], "when")
