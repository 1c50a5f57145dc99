"""Reading the depfiles that compilers write."""

import re

from hypothesis import given
from hypothesis import strategies as st

from polywheel._compile.dependencies.depfiles import parse_depfile


@given(st.lists(st.text("ab #$:é/", min_size=1), unique=True), st.sampled_from([" ", " \\\n "]))
def test_a_depfile_gives_back_the_names_that_make_would_read(names, between):
    escaped = [re.sub("([ #])", r"\\\1", name).replace("$", "$$") for name in names]
    assert parse_depfile(between.join(["a.o:", *escaped]) + "\n") == names
