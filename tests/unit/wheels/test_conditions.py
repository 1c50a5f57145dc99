"""Properties of the `when` conditions of declared wheels."""

from hypothesis import given
from hypothesis import strategies as st

from polywheel._plan.wheels.placeholders import Placeholders


@given(st.text("ab=! 1", max_size=4).map(str.strip), st.text("ab=! 1", max_size=4).map(str.strip))
def test_a_condition_and_its_negation_never_agree(value, wanted):
    known = Placeholders({"A": value})
    assert known.conditions_hold([f"a = {wanted}"], "when") == (value == wanted)
    assert known.conditions_hold([f"A != {wanted}"], "when") == (value != wanted)
    assert known.conditions_hold(["A"], "when") != known.conditions_hold(["!A"], "when")
