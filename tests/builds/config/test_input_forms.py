"""A project as people write it gives the bytes that its clean form gives."""

import pytest

from tests.support.faults import digests, whole_project

CONFIG, SCRIPT = "pyproject.toml", "plugin/build.sh"
PATHS = ("python/tiny", "csrc/*.c", "csrc/include", SCRIPT)


def saved(name, encoding="utf-8", newline="\n"):
    def change(project):
        path = project.root / name
        path.write_text(path.read_text(), encoding=encoding, newline=newline)

    return change


def respelled(form, paths=PATHS):
    def change(project):
        for path in paths:
            project.edit(CONFIG, f'"{path}"', f'"{form.format(path, root=project.root)}"')

    return change


def without_lists(project):
    for item in ("csrc/*.c", "csrc/include", "SETTING=0", "libkernels.a"):
        project.edit(CONFIG, f'["{item}"]', f'"{item}"')


def backend_in_capitals(project):
    project.edit(CONFIG, "backends.cpu", "backends.CPU")
    project.edit(CONFIG, "sources =", 'backends = "Cpu"\nsources =')
    project.edit(CONFIG, "script =", 'backends = ["CPU"]\nscript =')


FILES = {
    "config with a BOM and CRLF": saved(CONFIG, "utf-8-sig", "\r\n"),
    "config in UTF-16": saved(CONFIG, "utf-16", "\r\n"),
    "script with CRLF": saved(SCRIPT, newline="\r\n"),
    "script with a BOM": saved(SCRIPT, "utf-8-sig"),
    "script with no run bit": lambda project: (project.root / SCRIPT).chmod(0o644),
    "strings for lists": without_lists,
    "backend in capitals": backend_in_capitals,
    "version as a number": lambda project: project.edit(CONFIG, '"1.0"', "1.0"),
    "paths with ./": respelled("./{}"),
    "paths with ..": respelled("../project/csrc/../{}"),
    "paths with ~": respelled("~/project/{}"),
    "paths in full": respelled("{root}/{}"),
    "folders with a slash": respelled("{}/", ["python/tiny", "csrc/include"]),
}
RUNS = {
    "from a subfolder": ([], {"cwd": "csrc/include"}),
    "through a link": ([], {"cwd": "../link/csrc"}),
    "flag in capitals": (["--backend", "CPU"], {}),
    "variables padded or empty": ([], {"MAX_JOBS": " 2 ", "CC": "", "SOURCE_DATE_EPOCH": ""}),
    "store by ~": ([], {"POLYWHEEL_CACHE_DIR": "~/store"}),
    "store by a relative path": ([], {"POLYWHEEL_CACHE_DIR": "../../store", "cwd": "csrc"}),
}


@pytest.fixture(scope="module")
def clean_form():
    return {}


@pytest.fixture
def project(tmp_path, ctx, clean_form):
    if not clean_form:
        reference = whole_project(tmp_path / "reference", ctx.env)
        reference.polywheel("wheel")
        clean_form.update(digests(reference))
    (tmp_path / "link").symlink_to("project")
    return whole_project(tmp_path / "project", ctx.env)


@pytest.mark.parametrize("form", FILES)
def test_files_as_people_write_them(project, clean_form, tmp_path, form):
    FILES[form](project)
    project.polywheel("wheel", **({"HOME": tmp_path} if "~" in form else {}))
    assert digests(project) == clean_form


@pytest.mark.parametrize("form", RUNS)
def test_runs_as_people_start_them(project, clean_form, tmp_path, form):
    arguments, options = RUNS[form]
    project.polywheel("wheel", *arguments, **options, **({"HOME": tmp_path} if "~" in form else {}))
    assert digests(project) == clean_form
    assert (tmp_path / "store" / "facts").is_dir() == form.startswith("store")
