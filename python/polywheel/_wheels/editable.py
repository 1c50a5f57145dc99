"""The self-contained tree of an editable install, which no wheel is packed from."""

from __future__ import annotations

from pathlib import Path

from polywheel._base import files, state
from polywheel._base.context import Context
from polywheel._base.freshness import Digests, Stamp
from polywheel._plan.model import Target
from polywheel._wheels.gather import gather
from polywheel._wheels.inputs import inputs_of


def editable_tree(ctx: Context, target: Target) -> dict[str, Path]:
    """Return each path's file: the user's own source, or a binary or module made from them."""
    tree = gather(ctx, target)
    digests = Digests(ctx, target.work / "wheel-digests.json")
    inputs = inputs_of(ctx, target, tree, {"license-files": []}, digests)
    # Python sources are used where they lie, so an edit to one changes nothing here.
    inputs |= {p: str(entry.source) for p, entry in tree.entries.items() if p.endswith(".py")}
    stamp = Stamp(ctx, target.work / "tree-stamp.json", digests, inputs)
    record = target.work / "tree.json"
    result = None if stamp.why_stale() else state.load(ctx, record, dict[str, Path])
    if result is None:
        from polywheel._wheels.staging import stage

        stamp.forget()
        gathered = {entry.source for entry in tree.entries.values()}
        staged = stage(ctx, target, tree, digests, "", {})
        result = {}
        for path, entry in tree.entries.items():
            if isinstance(entry.source, bytes):
                result[path] = target.work / "generated" / path
                files.write(result[path], entry.source)
            else:
                result[path] = entry.source
        state.save(record, result)
        stamp.record([*(set(result.values()) - gathered), *staged.libraries])
    digests.save()
    return result
