"""Properties of path patterns, for any text."""

import fnmatch
import re
from pathlib import Path

from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from polywheel._base import globs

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
