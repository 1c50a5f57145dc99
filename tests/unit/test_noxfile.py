"""This repository's own noxfile."""

from polywheel._config.load import read_toml
from tests.support.workspace import REPO


def test_the_noxfile_brings_the_tools_dependencies():
    import nox

    listed = nox.project.load_toml(REPO / "noxfile.py")["dependencies"]
    assert listed == read_toml(REPO / "pyproject.toml")["project"]["dependencies"]
