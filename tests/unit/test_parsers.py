"""Properties of the small parsers. Archs, templates, the lock and device code have own files."""

import contextlib
import fnmatch
import io
import json
import re
import typing
from pathlib import Path
from urllib.parse import unquote

import msgspec
import pytest
from elftools.elf.elffile import ELFFile
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from polywheel._base import globs
from polywheel._base.errors import AuditError, ConfigError
from polywheel._base.secrets import redact
from polywheel._compile.headers import parse_depfile
from polywheel._config.limits import glibc_of, parse_budget
from polywheel._config.load import load_project
from polywheel._config.model import Settings
from polywheel._envs import packages
from polywheel._wheels import elf
from polywheel._wheels.audit.wheel_file import Demands, audit_file
from polywheel._wheels.declared.templates import Placeholders
from tests.support.wheel_files import hand_packed, module, payload

SLOW = settings(deadline=None, suppress_health_check=list(HealthCheck))
NAMES = st.text("ab.-[] é", min_size=1, max_size=3).filter(lambda name: name.strip("."))
PATHS = st.lists(NAMES, min_size=1, max_size=3)
PIECES = st.sampled_from(["a", "b", "-", "é", ".a", "*", "?", "[ab]", "[!a]", "[+-9]", "[.-a]"])
PATTERNS = st.lists(
    st.just("**")
    | st.lists(PIECES, min_size=1, max_size=3).map("".join).filter(lambda part: "**" not in part),
    min_size=1,
    max_size=3,
)


def names_it(pattern, path):
    """What a pattern means, one folder at a time. What is left of the path lies in its match."""
    if not pattern:
        return True
    if pattern[0] == "**":
        return any(names_it(pattern[1:], path[skipped:]) for skipped in range(len(path)))
    return (
        bool(path) and fnmatch.fnmatchcase(path[0], pattern[0]) and names_it(pattern[1:], path[1:])
    )


@settings(SLOW, max_examples=500)
@given(PATTERNS, PATHS)
@example(["a[+-9]b"], ["a", "b"])
def test_a_pattern_matches_as_fnmatch_does_in_each_folder(pattern, path):
    assert globs.matches("/".join(path), ["/".join(pattern)]) == names_it(pattern, path)


@SLOW
@given(st.text("ab/*?[]!^-\\.\n", max_size=10) | st.text(), PATHS)
def test_any_text_is_a_pattern_that_stays_within_its_folders(pattern, path):
    if globs.matches("/".join(path), [pattern]) and not re.search(r"\*\*|\.\.", pattern):
        assert len(path) >= len(Path(pattern).parts)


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


@given(
    st.from_regex(r"[A-Za-z0-9]([A-Za-z0-9._-]{0,3}[A-Za-z0-9])?", fullmatch=True),
    st.sampled_from(["", "[a]", " [a, b]"]),
    st.sampled_from(["", "==1.0", " >=1,<2", " (>=1)", " @ https://example.org/a.whl "]),
    st.sampled_from(["", "; os_name == 'a/b'"]),
)
def test_a_requirement_has_the_name_that_packaging_gives_it(name, extras, version, marker):
    text = name + extras + version + marker
    assert packages.name_of(text) == canonicalize_name(Requirement(text).name)
    assert packages.anchored(text, Path("/project")) == text


@given(st.text("ab #%é$@", min_size=1).map(str.strip).filter(bool), st.sampled_from(["", "[x]"]))
def test_a_path_in_a_requirement_stays_whole(name, extras):
    found = Requirement(packages.anchored(f"a{extras} @ ./{name}; os_name == 'a'", Path("/a b")))
    assert (unquote(found.url), str(found.marker)) == (f"file:///a b/{name}", 'os_name == "a"')


@given(st.text("XYZ%:@!$&+=~", min_size=1), st.text("ab '\n"), st.text("ab \n"))
def test_no_part_of_a_url_keeps_a_secret(secret, before, after):
    line = before + " https://{0}@example.org/t/{0}/simple?{0} " + after
    assert redact(line.format(secret)) == line.format("***")


@given(st.text("ab=! 1", max_size=4).map(str.strip), st.text("ab=! 1", max_size=4).map(str.strip))
def test_a_condition_and_its_negation_never_agree(value, wanted):
    known = Placeholders({"A": value})
    assert known.hold([f"a = {wanted}"], "when") == (value == wanted)
    assert known.hold([f"A != {wanted}"], "when") == (value != wanted)
    assert known.hold(["A"], "when") != known.hold(["!A"], "when")


@given(st.lists(st.text("ab #$:é/", min_size=1), unique=True), st.sampled_from([" ", " \\\n "]))
def test_a_depfile_gives_back_the_names_that_make_would_read(names, between):
    escaped = [re.sub("([ #])", r"\\\1", name).replace("$", "$$") for name in names]
    assert parse_depfile(between.join(["a.o:", *escaped]) + "\n") == names


@st.composite
def spoiled(draw, whole):
    data = bytearray(whole)
    # A file's headers and tables lie at its two ends.
    places = st.integers(0, min(2000, len(data) - 1))
    for at in draw(
        st.lists(places | places.map(lambda at: len(data) - 1 - at), min_size=1, max_size=4)
    ):
        noise = draw(
            st.sampled_from([b"\xff" * 4, bytes(4), b"\x7f"]) | st.binary(min_size=1, max_size=1)
        )
        data[at : at + len(noise)] = noise
    return bytes(data)


@pytest.fixture(scope="module")
def binary(tmp_path_factory):
    return module(tmp_path_factory.mktemp("elf") / "a.so", "puts", "-w").read_bytes()


@settings(SLOW, max_examples=300)
@given(st.data())
def test_a_damaged_binary_gives_an_answer_or_an_audit_error(binary, tmp_path, data):
    (tmp_path / "a.so").write_bytes(content := data.draw(spoiled(binary)))
    with contextlib.suppress(AuditError):
        assert (elf.read(tmp_path / "a.so") is None) == (not content.startswith(elf.MAGIC))


@pytest.mark.parametrize(
    ("section", "at", "number"),
    [
        (".dynsym", 24, 1 << 62),
        (".dynstr", 32, 1 << 50),
        (".gnu.version_r", 44, 1 << 30),
        (".gnu.version_r", 40, 1 << 32 | 1 << 30),
    ],
    ids=["offset", "size", "count", "link"],
)
def test_a_section_that_cannot_be_is_refused_at_once(binary, tmp_path, section, at, number):
    file = ELFFile(io.BytesIO(binary))
    at += file["e_shoff"] + file["e_shentsize"] * file.get_section_index(section)
    (tmp_path / "a.so").write_bytes(binary[:at] + number.to_bytes(8, "little") + binary[at + 8 :])
    with pytest.raises(AuditError, match="is a damaged ELF file"):
        elf.read(tmp_path / "a.so")


def test_a_wheel_that_lacks_its_start_is_refused(ctx, tmp_path):
    wheel = hand_packed(tmp_path / "acme-1.0-py3-none-any.whl", {"acme/a.py": b""})
    wheel.write_bytes(wheel.read_bytes()[10:])
    with pytest.raises(AuditError, match="cannot be read as a wheel"):
        audit_file(ctx, wheel, Demands())


@settings(SLOW, max_examples=300)
@given(st.data())
def test_a_damaged_wheel_is_refused_unless_its_files_are_whole(ctx, tmp_path, data):
    members = {"acme/a.py": b"a = 1\n"}
    wheel = hand_packed(tmp_path / "acme-1.0-py3-none-any.whl", members)
    wheel.write_bytes(data.draw(spoiled(wheel.read_bytes())))
    with contextlib.suppress(AuditError):
        audit_file(ctx, wheel, Demands())
        assert payload(wheel) == members
