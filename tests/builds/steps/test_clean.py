import pytest


def test_it_removes_what_was_made_or_named_and_nothing_else(sample):
    project = sample("tiny")
    project.configure('clean = ["**/*.tmp", "scratch"]')
    before = set(project.root.rglob("*.*"))
    project.polywheel("wheel")
    kept = {project.write(name, "") for name in ("dist/theirs-1-py3-none-any.whl", "build/my.txt")}
    named = [project.write(name, "") for name in ("csrc/a.tmp", "scratch/b.txt")]
    project.polywheel("clean", cwd="csrc")
    assert not any(path.exists() for path in named)
    assert all(path.exists() for path in before | kept)
    assert [wheel.name for wheel in project.wheels()] == ["theirs-1-py3-none-any.whl"]
    assert not list(project.root.glob("build/**/*.o"))
    assert "nothing to remove" in project.polywheel("clean")


def test_a_backend_that_left_the_config_is_cleaned_too(sample):
    project = sample("tiny")
    project.polywheel("wheel")
    project.edit("pyproject.toml", "backends.cpu", "backends.cuda")
    project.polywheel("clean", "--backend", "cuda")
    assert project.wheels()
    project.polywheel("clean")
    assert not project.wheels() and not (project.root / "build/polywheel/cpu").exists()


@pytest.mark.parametrize(
    "pattern", ["../outside", "", ".", "~", "/", "link/*", "link/precious", "*", "csrc", ".git/*"]
)
def test_config_cannot_lead_it_astray(sample, pattern):
    project = sample("tiny")
    project.env["HOME"] = str(project.root.parent)
    precious = [project.write(name, "") for name in ("../outside/precious", ".git/HEAD", "a.tmp")]
    (project.root / "link").symlink_to("../outside")
    project.configure(f'clean = ["a.tmp", "{pattern}"]')
    assert "nothing was removed" in project.polywheel("clean", ok=False)
    assert all(path.exists() for path in precious)


def test_a_link_cannot_lead_it_astray(sample):
    project = sample("tiny")
    precious = project.write("../outside/polywheel/cpu/precious", "")
    (project.root / "build").symlink_to("../outside")
    (project.root / "link").symlink_to("../outside")
    project.configure('clean = "link"')
    project.polywheel("clean")
    assert precious.exists()
    assert not (project.root / "link").is_symlink()


def test_sources_that_the_config_reaches_through_a_link_are_kept(sample):
    project = sample("tiny")
    (project.root / "python").rename(project.root / "src")
    (project.root / "python").symlink_to("src")
    project.configure('clean = "src"')
    assert "would take src/tiny with it" in project.polywheel("clean", ok=False)
    assert (project.root / "src/tiny/__init__.py").exists()
