"""Reading the caller's variables."""

import pytest

from polywheel._base.errors import ConfigError


@pytest.mark.parametrize(("text", "meaning"), [("YES", True), (" off", False), ("", None)])
def test_switches(ctx, text, meaning):
    assert ctx.with_env({"X": text}).switch("X") is meaning


def test_a_switch_that_is_neither_on_nor_off_is_an_error(ctx):
    with pytest.raises(ConfigError, match="X=2 is neither"):
        ctx.with_env({"X": "2"}).switch("X")
