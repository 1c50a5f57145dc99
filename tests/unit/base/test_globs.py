"""Path patterns, expanded against real folders."""

import pytest

from polywheel._base import globs


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("src/*.c", ["src/.hidden.c", "src/a.c"]),
        ("./src//**/*.c", ["src/.hidden.c", "src/a.c", "src/b [1]/c.c"]),
        ("src/b [1]", ["src/b [1]/c.c"]),
        ("src/b [1]/*.c", ["src/b [1]/c.c"]),
        ("src/[a-b].?", ["src/a.c", "src/a.h"]),
        ("**/a.[!c]", ["src/a.h"]),
        ("absent/*.c", []),
    ],
)
def test_patterns(workspace, pattern, expected):
    for name in ("src/a.c", "src/a.h", "src/.hidden.c", "src/b [1]/c.c"):
        workspace.write(name, "")
    (workspace.root / "src" / "loop").symlink_to(".")
    assert globs.expand(workspace.root, pattern) == expected
