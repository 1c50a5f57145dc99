"""The include scanner."""

from polywheel._compile.dependencies.includes import find_included_files, scan

HEADER = """\
#ifndef GUARD_H
#define GUARD_H
#include "always.h"
// #include "comment.h"
/*
#include "block.h"
*/
const char *text = "#include <string.h>";
#if __has_include(<maybe.h>)
#  include <maybe.h>
#endif
#include <after.h>
#endif
"""


def test_a_scan_reports_whatever_might_be_read():
    result = scan(HEADER)
    names = {"always.h", "comment.h", "block.h", "string.h", "maybe.h", "after.h"}
    assert set(result.all_names()) == names
    assert result.tested == ("maybe.h",) and not result.has_computed_include
    assert scan("#include NAME\n").has_computed_include


def test_the_scanner_follows_only_real_include_lines(workspace):
    root = workspace.root
    source = workspace.write("a.c", '#include "a.h"\n')
    header = workspace.write("include/a.h", HEADER)
    cyclic = workspace.write("include/maybe.h", '#include "a.h"\n')

    files, tried = find_included_files(root, ["a.c", "absent.c"], ["include"])
    assert files == {
        str(source): ["a.h"],
        str(header): ["always.h", "maybe.h", "after.h"],
        str(cyclic): ["a.h"],
    }
    assert {str(root / name) for name in ("absent.c", "a.h", "include/always.h")} <= tried

    files, _ = find_included_files(root, ["a.c"], ["include"], certain=True)
    assert files == {str(source): ["a.h"], str(header): ["always.h", "after.h"]}
