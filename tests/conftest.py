import shutil
import signal

import pytest

from polywheel._base.context import Context
from tests.support.workspace import PROJECTS, Recorder, Workspace, clean_env

# A shell's background job ignores Ctrl-C, and so would every build that a test interrupts.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def store(tmp_path_factory, worker_id):
    """One store for the whole run, so that environments and probes are made once."""
    base = tmp_path_factory.getbasetemp()
    return (base if worker_id == "master" else base.parent) / "store"


@pytest.fixture
def ctx(store):
    """A context whose `report` records every event."""
    return Context(clean_env(store), Recorder())


@pytest.fixture
def workspace(tmp_path, store):
    """An empty project folder."""
    return Workspace(tmp_path / "project", clean_env(store))


@pytest.fixture
def sample(workspace):
    """Copies a project from tests/projects into the workspace."""

    def copy(name):
        shutil.copytree(PROJECTS / name, workspace.root, dirs_exist_ok=True, symlinks=True)
        return workspace

    return copy
