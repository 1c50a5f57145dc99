"""After any edits, an incremental wheel equals a clean build's. EDIT_ROUNDS makes a longer run."""

import os
import random

from tests.support.faults import clean_build, digests, whole_project

ROUNDS = int(os.environ.get("EDIT_ROUNDS", "4"))
SEED = int(os.environ.get("FAULT_SEED", "0"))
EDITS_PER_ROUND = 3


def some(project, chance, pattern):
    found = sorted(project.root.glob(pattern))
    return chance.choice(found) if found else None


def edit_header(project, chance, n):
    path = some(project, chance, "csrc/**/value.h")
    path.write_text(f"#define VALUE {n}\n")
    return path


def shadow_header(project, chance, n):
    path = project.root / "csrc/value.h"
    if path.exists():
        return path.unlink()
    return project.write("csrc/value.h", f"#define VALUE {n}\n")


def add_source(project, chance, n):
    code = f'#include "value.h"\nlong extra{n}(void) {{ return VALUE + SETTING; }}\n'
    return project.write(f"csrc/extra {n}.c", code)


def remove_file(project, chance, n):
    if path := some(project, chance, chance.choice(["csrc/extra*.c", "python/tiny/.data*"])):
        path.unlink()


def rename_source(project, chance, n):
    if path := some(project, chance, "csrc/extra*.c"):
        path.rename(path.with_name(f"extra${n}.c"))


def swap_sources(project, chance, n):
    first, second = project.root / "csrc/value.c", project.root / "csrc/module.c"
    spare = first.rename(project.root / "spare")
    second.rename(first)
    spare.rename(second)


def edit_kernel(project, chance, n):
    return project.write("plugin/kernel.c", f"long kernel(void) {{ return {n}; }}\n")


def add_data(project, chance, n):
    return project.write(f"python/tiny/.data{n % 3}", str(n))


def change_define(project, chance, n):
    project.edit("pyproject.toml", "SETTING=", f"SETTING={n}+")


def change_flags(project, chance, n):
    project.env["CFLAGS"] = chance.choice(["", "-O1", "-Os"])


def change_version(project, chance, n):
    project.edit("pyproject.toml", 'version = "1.', f'version = "1.{n}.')


def change_abi(project, chance, n):
    has = 'abi = "abi3"' in (project.root / "pyproject.toml").read_text()
    forms = ("sources =", 'abi = "abi3"\nsources =')
    project.edit("pyproject.toml", forms[has], forms[not has])


EDITS = (
    *(edit_header, shadow_header, add_source, remove_file, rename_source, swap_sources),
    *(edit_kernel, add_data, change_define, change_flags, change_version, change_abi),
)


def test_an_incremental_wheel_equals_a_clean_one(tmp_path, ctx):
    chance = random.Random(SEED)
    project = whole_project(tmp_path / "project", ctx.env)
    add_source(project, chance, 0)
    project.polywheel("wheel")
    history, deck = [], []
    for number in range(ROUNDS):
        for _ in range(EDITS_PER_ROUND):
            deck = deck or chance.sample(EDITS, len(EDITS))
            history.append(deck[-1].__name__)
            written = deck.pop()(project, chance, 100 + len(history))
            if written and chance.random() < 0.5:
                os.utime(written, (1e9, 1e9))
        project.polywheel("wheel")
        assert digests(project) == clean_build(project, tmp_path / f"clean{number}"), history
