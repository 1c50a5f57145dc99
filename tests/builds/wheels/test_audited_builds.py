import os
import shutil

import pytest

from tests.support.device_containers import bundle
from tests.support.wheel_files import payload
from tests.support.workspace import PROJECTS, Workspace

RECENT = "#include <sys/random.h>\nlong value(void) { char c; return getrandom(&c, 1, 0); }"
UNLIMITED = "void *PyCode_NewEmpty(void); long value(void) { return !PyCode_NewEmpty(); }"


def setting(project, line):
    project.edit("pyproject.toml", "[tool.polywheel]\n", f"[tool.polywheel]\n{line}\n")


def test_a_failed_audit_leaves_the_last_good_wheel(sample):
    project = sample("tiny")
    setting(project, 'manylinux = "2_17"\nsize-budget = "100 kB"')
    project.polywheel("wheel")
    good = {wheel: wheel.read_bytes() for wheel in project.wheels()}

    noise = project.root / "python/tiny/noise.bin"
    noise.write_bytes(os.urandom(200_000))
    output = project.polywheel("wheel", ok=False)
    assert "over the size budget of 100 kB" in output
    assert "%  tiny/noise.bin" in output
    noise.unlink()
    project.write("csrc/value.c", RECENT)
    assert ".so needs GLIBC_2.25" in project.polywheel("wheel", ok=False)
    assert {wheel: wheel.read_bytes() for wheel in project.wheels()} == good


def test_archs_that_a_variable_names_must_be_in_the_wheel(workspace):
    workspace.write("acme/__init__.py", "")
    for arch in ("gfx90a", "gfx942"):
        workspace.write(f"prebuilt/{arch}/k.co", "").write_bytes(bundle("gfx90a"))
    workspace.write(
        "pyproject.toml",
        """
        project = { name = "acme", version = "1.0" }
        [tool.polywheel]
        package = "acme"
        backends.rocm.device-files = "prebuilt/{arch}"
        """,
    )
    output = workspace.polywheel("wheel", ok=False, PYTORCH_ROCM_ARCH="gfx90a;gfx942")
    assert "no device code for gfx942; it has only gfx90a" in output


def test_an_abi3_module_is_held_to_the_limited_api(sample):
    project = sample("tiny")
    project.append("pyproject.toml", 'abi = "abi3"')
    project.write("csrc/value.c", UNLIMITED)
    assert "tiny/_C.abi3.so uses PyCode_NewEmpty" in project.polywheel("wheel", ok=False)
    assert not project.wheels()


def test_a_build_path_fails_a_release_and_not_a_debug_build(sample):
    project = sample("tiny")
    project.append("csrc/value.c", f'const char *data = "{project.root}/data.bin";')
    assert f"holds the build path {project.root}/data.bin" in project.polywheel("wheel", ok=False)
    project.polywheel("wheel", "--debug")
    setting(project, 'allow-build-paths = ["tiny/_C.*"]')
    project.polywheel("wheel")


@pytest.mark.parametrize("name", ["tiny", "levels"])
def test_another_folder_job_count_and_umask_give_the_same_sound_wheels(workspace, tmp_path, name):
    built = []
    for folder, jobs, umask in (("a", 1, 0o022), ("deeper/b", 3, 0o077)):
        project = Workspace(tmp_path / folder, workspace.env)
        before = os.umask(umask)
        try:
            shutil.copytree(
                PROJECTS / name, project.root, dirs_exist_ok=True, copy_function=shutil.copy
            )
            for source in project.root.glob("csrc/*.c"):
                project.append(source, f"const char *file_of_{source.stem} = __FILE__;")
            project.polywheel("wheel", "--jobs", jobs)
        finally:
            os.umask(before)
        built.append({wheel.name: wheel.read_bytes() for wheel in project.wheels()})
    assert built[0] == built[1]
    assert any(name.endswith(".so") for wheel in project.wheels() for name in payload(wheel))

    # Each passes alone, with no project and no sibling near.
    for index, wheel in enumerate(project.wheels()):
        alone = tmp_path / "alone" / str(index)
        alone.mkdir(parents=True)
        shutil.copy(wheel, alone)
    assert workspace.polywheel("audit", tmp_path / "alone/*/*.whl").count(": passed") == len(
        built[0]
    )
