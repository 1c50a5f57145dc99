"""Names and paths in requirements."""

from pathlib import Path
from urllib.parse import unquote

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from polywheel._envs import packages


@given(
    st.from_regex(r"[A-Za-z0-9]([A-Za-z0-9._-]{0,3}[A-Za-z0-9])?", fullmatch=True),
    st.sampled_from(["", "[a]", " [a, b]"]),
    st.sampled_from(["", "==1.0", " >=1,<2", " (>=1)", " @ https://example.org/a.whl "]),
    st.sampled_from(["", "; os_name == 'a/b'"]),
)
def test_a_requirement_has_the_name_that_packaging_gives_it(name, extras, version, marker):
    text = name + extras + version + marker
    assert packages.name_of(text) == canonicalize_name(Requirement(text).name)
    assert packages.with_absolute_path(text, Path("/project")) == text


@given(st.text("ab #%é$@", min_size=1).map(str.strip).filter(bool), st.sampled_from(["", "[x]"]))
def test_a_path_in_a_requirement_stays_whole(name, extras):
    found = Requirement(
        packages.with_absolute_path(f"a{extras} @ ./{name}; os_name == 'a'", Path("/a b"))
    )
    assert (unquote(found.url), str(found.marker)) == (f"file:///a b/{name}", 'os_name == "a"')


@pytest.mark.parametrize(
    ("requirement", "name"),
    [
        ("My_Torch @ /a folder/torch.whl", "my-torch"),
        ("torch=2", "torch"),
        ("./vendor/a.whl", None),
        ("~/a.whl[fast]", None),
        ("git+https://example.org/a.git@main", None),
        ("", None),
    ],
)
def test_a_name_is_read_from_what_is_no_standard_requirement(requirement, name):
    assert packages.name_of(requirement) == name


def test_installed_distributions_are_read_from_their_folders_names(tmp_path):
    for name in ("A_b-1.0+cpu.dist-info", "c-2.0-py3.11.egg-info", "d.e.egg-info", "module"):
        (tmp_path / name).mkdir()
    assert packages.versions([tmp_path, tmp_path / "gone"]) == {
        "a-b": "1.0+cpu",
        "c": "2.0",
        "d-e": "",
    }
