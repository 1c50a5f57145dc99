"""Stamps, which say whether a step must run again."""

import os

from polywheel._base.freshness import Digests, Stamp


def test_a_stamp_follows_content_and_not_time(ctx, tmp_path):
    source, output = tmp_path / "in", tmp_path / "out"
    source.write_text("one")
    output.write_text("made")
    digests = Digests(ctx, tmp_path / "digests")

    def stamp():
        return Stamp(ctx, tmp_path / "stamp", digests, {"in": digests.of(source)})

    assert stamp().why_stale() == "no earlier result"
    stamp().record([output])
    os.utime(source, (1, 1))
    assert stamp().why_stale() is None
    output.write_text("edit")
    assert stamp().why_stale() == "out was altered"
    source.write_text("two")
    os.utime(source, (1, 1))
    assert stamp().why_stale() == "in changed"
    (tmp_path / "stamp").write_text("{")
    assert stamp().why_stale() == "no earlier result"
    assert "damaged" in ctx.report.warnings[0]
