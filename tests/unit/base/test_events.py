"""Credentials in URLs never reach a log."""

from hypothesis import given
from hypothesis import strategies as st

from polywheel._base.events import redact


@given(st.text("XYZ%:@!$&+=~", min_size=1), st.text("ab '\n"), st.text("ab \n"))
def test_no_part_of_a_url_keeps_a_secret(secret, before, after):
    line = before + " https://{0}@example.org/t/{0}/simple?{0} " + after
    assert redact(line.format(secret)) == line.format("***")
