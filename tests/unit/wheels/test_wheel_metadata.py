"""A wheel's metadata, static and dynamic."""

import email

import pytest
from packaging.metadata import Metadata
from packaging.requirements import Requirement

from polywheel._base.errors import PolywheelError
from polywheel._config.load import load_project
from polywheel._plan.wheels.requirements import FrameworkRelease
from polywheel._wheels.metadata import dist_info, tables


@pytest.fixture
def described(workspace, ctx):
    workspace.write("src/acme/__init__.py", "raise SystemExit('the package was imported')\n")

    def describe(project, tool="", backend="cpu", framework=None):
        text = f'[project]\nname = "Acme.Ops"\n{project}\n'
        workspace.write("pyproject.toml", f'{text}[tool.polywheel]\npackage = "src/acme"\n{tool}')
        release = FrameworkRelease(*framework) if framework else None
        table = tables.promised(ctx, load_project(ctx, workspace.root), backend, release)
        folder, files = dist_info.render(workspace.root, table)
        files = {name.removeprefix(f"{folder}/"): data for name, data in files.items()}
        Metadata.from_email(files["METADATA"], validate=True)
        return email.message_from_string(files["METADATA"].decode()), files

    return describe


def test_every_dynamic_field_of_setuptools(workspace, described):
    (workspace.root / "VERSION").write_bytes(b"\xef\xbb\xbf1.2.0-RC1\r\n")
    (workspace.root / "base.txt").write_bytes(
        b"\xef\xbb\xbf# why\r\nnumpy>=2  # note\r\n\r\nrich\r\n"
    )
    workspace.write("dev.txt", "pytest\n")
    workspace.write("README.md", "# Ünïcode\n")
    workspace.write("entries.ini", "[console_scripts]\nAcme = acme:main\n[acme.ops]\na = acme:a\n")
    message, files = described("""
        dynamic = ["version", "dependencies", "optional-dependencies", "readme", "scripts",
                   "entry-points"]
        [tool.setuptools.dynamic]
        version = { file = "VERSION" }
        dependencies = { file = ["base.txt"] }
        optional-dependencies.dev = { file = "dev.txt" }
        readme = { file = ["README.md"], content-type = "text/markdown" }
        entry-points = { file = "entries.ini" }
    """)
    assert message["Version"] == "1.2.0rc1"
    assert message.get_all("Requires-Dist") == ["numpy>=2", "rich", 'pytest; extra == "dev"']
    assert message.get_payload() == "# Ünïcode\n"
    assert files["entry_points.txt"] == (
        b"[acme.ops]\na = acme:a\n\n[console_scripts]\nAcme = acme:main\n"
    )


@pytest.mark.parametrize(
    "source",
    [
        "V = '2.5'",
        "V: str = '0'\nV = '2.5'",
        "V = (2, 5)",
        "PARTS = 2, 5\nV = '.'.join(map(str, PARTS))",
    ],
)
def test_a_version_attribute_is_read_without_importing_the_package(workspace, described, source):
    workspace.write("src/acme/_about.py", source)
    workspace.append("src/acme/__init__.py", "from ._about import V as __version__")
    message, _ = described(
        'dynamic = ["version"]\n[tool.setuptools.dynamic]\nversion.attr = "acme.__version__"'
    )
    assert message["Version"] == "2.5"
    assert not list(workspace.root.rglob("*.pyc"))


@pytest.mark.parametrize(
    ("keys", "shipped"),
    [
        ("", ["LICENSE", "NOTICE.txt"]),
        ('license = { text = "MIT" }', ["LICENSE", "NOTICE.txt"]),
        ('license = { file = "legal/terms" }', ["LICENSE", "NOTICE.txt", "legal/terms"]),
        ('license = "MIT"\nlicense-files = ["legal/*"]', ["legal/terms"]),
        ("license-files = []", []),
    ],
)
def test_licence_files(workspace, described, keys, shipped):
    for name in ("LICENSE", "LICENSE~", "NOTICE.txt", "legal/terms"):
        workspace.write(name, f"text of\n{name}\n")
    message, files = described(f'version = "1"\n{keys}')
    assert message.get_all("License-File", []) == shipped
    assert sorted(files) == ["METADATA", *(f"licenses/{name}" for name in shipped)]


def test_fields_are_spelled_as_the_specifications_ask(described):
    message, files = described("""
        version = "1"
        description = "Two\\nlines\\n"
        license = "mit or apache-2.0"
        readme = { text = "a", content-type = "text/markdown; variant=GFM" }
        optional-dependencies.Fast__Ops = ["numpy"]
        entry-points.pytest11."my plugin" = "acme.plugin [Fast__Ops]"
    """)
    assert message["Summary"] == "Two lines"
    assert message["License-Expression"] == "MIT OR Apache-2.0"
    assert message["Provides-Extra"] == "fast-ops"
    assert message["Requires-Dist"] == 'numpy; extra == "fast-ops"'
    assert files["entry_points.txt"] == b"[pytest11]\nmy plugin = acme.plugin [Fast__Ops]\n"


def test_a_licence_with_page_breaks_stays_in_its_field(workspace, described):
    workspace.write("COPYING", "One\n\n\f\nRequires-Dist: two\n")
    message, _ = described('version = "1"\nlicense.file = "COPYING"')
    assert message["License"].split() == ["One", "Requires-Dist:", "two"]


def test_under_another_name_requirements_and_entry_points_are_its_own(described):
    message, files = described(
        'version = "1"\ndependencies = ["nox"]\nscripts.tool = "t:m"\nrequires-python = ">=3.10"',
        'name = "acme-kernels"\nmetadata.dependencies = ["numpy"]',
    )
    assert message.get_all("Requires-Dist") == ["numpy"]
    assert message["Requires-Python"] == ">=3.10"
    assert "entry_points.txt" not in files


@pytest.mark.parametrize(
    ("tool", "requires"),
    [
        ("", ["torch==2.13.*"]),
        ("pin-framework = false", ["torch"]),
        ('backends.cpu.requires = ["numpy"]', ["numpy", "torch==2.13.*"]),
    ],
)
def test_the_framework_is_required(described, tool, requires):
    project = 'version = "1"\ndependencies = ["torch"]'
    message, _ = described(project, tool, framework=("torch", "2.13.0+cpu"))
    assert message.get_all("Requires-Dist") == requires


@pytest.mark.parametrize(
    ("project", "words"),
    [
        ('dynamic = ["version"]', "nothing says where it comes from"),
        ('version = "1"\ndynamic = ["dependencies"]', "project.dependencies is dynamic"),
        ('version = "banana"', "version"),
        ('version = "1"\nreadme = "GONE.md"', "GONE.md, which cannot be read"),
        ('version = "1"\nlicense-files = ["GONE*"]', "GONE*, which matches no file"),
        ('version = "1"\ndependencies = ["a b c"]', "dependencies"),
        ('version = "1"\ndependences = []', "dependences"),
        ('dynamic = ["version"]\n[tool.setuptools.dynamic]\nversion.attr = "no.V"', "module no"),
        (
            'dynamic = ["version"]\n[tool.setuptools.dynamic]\nversion = "1"',
            "dynamic has the wrong",
        ),
        ('dynamic = ["version"]\n[tool.setuptools.dynamic]\nversion = {}', "names no file"),
        ('dynamic = ["version"]\n[tool.setuptools.dynamic]\nversion.file = 3', "wrong type"),
        ('dynamic = ["version"]\n[tool.setuptools.dynamic]\nversion.attr = 3', "wrong type"),
        ('version = "1"\nlicense-files = [3]', "license-files has the wrong type"),
        ('version = "1"\noptional-dependencies = 3', "optional-dependencies has the wrong type"),
        ('version = "1"\noptional-dependencies = { a_b = [], "A.b" = [] }', "the same extra"),
        ('version = "1"\noptional-dependencies = { "a b" = [] }', "not a name for an extra"),
        ('version = "1"\nlicense = "Apache 2.0"', "not an SPDX expression"),
        ('version = "1"\nreadme = { text = "a", content-type = "markdown" }', "text/markdown"),
        ('version = "1"\nentry-points.console_scripts.a = "a:b"', "write these as `scripts`"),
        ('version = "1"\nscripts.a = "acme.main"', "not of the form module:function"),
        ('version = "1"\nentry-points.g.a = "a\\n[console_scripts]"', "not of the form"),
        ('version = "1"\nscripts."a=b" = "a:b"', "not a name for an entry point"),
    ],
)
def test_bad_metadata_gets_its_cause(described, project, words):
    with pytest.raises(PolywheelError) as error:
        described(project)
    assert words in str(error.value)
    assert error.value.hint


@pytest.mark.parametrize("floor", [None, "2.10"])
@pytest.mark.parametrize("version", ["2.10.0", "2.10.0a0+vendor", "2.10.0.dev1", "2.13.0+cpu"])
def test_a_wheel_admits_the_framework_that_it_was_built_against(version, floor):
    allowed = Requirement(FrameworkRelease("torch", version, floor).pin).specifier
    assert allowed.contains(version, prereleases=True)
    assert not allowed.contains("2.9.1")
