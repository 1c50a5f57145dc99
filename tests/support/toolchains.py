"""Small archives, repositories and channels, and a project that fetches them."""

import bz2
import gzip
import hashlib
import io
import json
import random
import subprocess
import tarfile

import pytest

from polywheel._config.load import load_project
from polywheel._toolchains import fetch, platforms
from polywheel._toolchains.catalog import select
from tests.support.file_server import serving
from tests.support.workspace import Recorder, Workspace

TOOL = {"top/bin/tool": "#!/bin/sh\necho tool\n", "top/share/data": "data"}
_AMBIENT = ("LLVM_", "USE_", "CLANG_PATH", "VIRTUAL_ENV", "CONDA_", "NETRC")


def sha256(content):
    return hashlib.sha256(content).hexdigest()


def member(name, kind, target=""):
    info = tarfile.TarInfo(name)
    info.type, info.linkname = kind, target
    return info


def tar(files, *more):
    """Pack files, of which scripts get the run bit, and then any other members."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, content in files.items():
            data = content.encode() if isinstance(content, str) else content
            info = tarfile.TarInfo(name)
            info.size, info.mode = len(data), 0o755 if data.startswith(b"#!") else 0o644
            archive.addfile(info, io.BytesIO(data))
        for info in more:
            archive.addfile(info)
    return buffer.getvalue()


def tar_gz(files=TOOL, *more):
    return gzip.compress(tar(files, *more), 1, mtime=0)


def large_archive(size=300_000, seed=0):
    return tar_gz(TOOL | {"top/noise": random.Random(seed).randbytes(size)})


def git(folder, *args):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    argv = ["git", "-C", folder, *identity, "-c", "protocol.file.allow=always", *args]
    return subprocess.run(argv, check=True, capture_output=True, text=True).stdout.strip()


def commit(folder, files):
    """Commit files to a repository, which is made if need be, and return the commit."""
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    git(folder, "init", "--quiet", "--initial-branch=main")
    git(folder, "add", ".")
    git(folder, "commit", "--quiet", "--message=change")
    return git(folder, "rev-parse", "HEAD")


def add_conda_package(server, name, version, depends=(), subdir="noarch"):
    """Add a package to the server's channel, with one script that holds its install prefix."""
    index = {"name": name, "version": version, "build": "0", "build_number": 0, "subdir": subdir}
    index["depends"] = list(depends)
    script = f"#!/bin/sh\necho {name} {version} /placeholder\n"
    path = {"_path": f"bin/{name}", "path_type": "hardlink", "file_mode": "text"}
    path |= {"prefix_placeholder": "/placeholder", "sha256": sha256(script.encode())}
    paths = {"paths_version": 1, "paths": [path | {"size_in_bytes": len(script)}]}
    info = {"info/index.json": json.dumps(index), "info/paths.json": json.dumps(paths)}
    content = bz2.compress(tar(info | {f"bin/{name}": script}))
    file = f"{name}-{version}-0.tar.bz2"
    server.add(f"channel/{subdir}/{file}", content)
    for folder in ("noarch", "linux-64", "linux-aarch64"):
        listing = f"channel/{folder}/repodata.json"
        packages = json.loads(server.files.get(f"/{listing}", '{"packages": {}}'))["packages"]
        if folder == subdir:
            packages[file] = index | {"sha256": sha256(content), "size": len(content)}
        server.add(listing, json.dumps({"info": {"subdir": folder}, "packages": packages}).encode())
    return f"{server.url}/channel"


class Fetcher(Workspace):
    """A project with a store of its own, driven in this process or through the command line."""

    def __init__(self, folder, ctx):
        env = {
            name: text
            for name, text in ctx.env.items()
            if not name.startswith(_AMBIENT) and not name.lower().endswith("_proxy")
        }
        self.store, self.report = folder / "store", Recorder()
        super().__init__(folder / "project", env | {"POLYWHEEL_CACHE_DIR": str(self.store)})
        self.lock = self.root / "polywheel.lock"
        self._ctx = ctx
        self.declare()

    def context(self, **env):
        variables = self.env | {name: str(text) for name, text in env.items()}
        return self._ctx.changed(env=variables, report=self.report)

    def pretend_host_is(self, platform):
        self._ctx = self._ctx.changed(host=platform)

    def declare(self, name="mytool", more="", **keys):
        """Make this the project's only toolchain. `more` is TOML to follow its keys."""
        text = '[project]\nname = "acme"\nversion = "1"\n[tool.polywheel]\n'
        if keys or more:
            text += f"[tool.polywheel.toolchains.{name}]\n"
            text += "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items()) + more
        (self.root / "pyproject.toml").write_text(text)
        return self

    def project(self):
        return load_project(self.context(), self.root)

    def fetch_all(self, backend="cpu", platform=None, locked=False, **env):
        ctx, project = self.context(**env), self.project()
        target = platforms.parse(platform, "the test") if platform else ctx.host
        specs = select.needed(ctx, project, backend, platform=target)
        return fetch.fetch_for_build(
            ctx, project, specs, on_install=self.report.note, locked=locked
        )

    def fetch(self, *args, **options):
        (toolchain,) = self.fetch_all(*args, **options)
        return toolchain

    def entries(self):
        return sorted(path for path in self.store.glob("toolchains/*") if path.is_dir())


@pytest.fixture
def server():
    with serving() as running:
        yield running


@pytest.fixture
def fetcher(tmp_path, ctx):
    return Fetcher(tmp_path, ctx)


@pytest.fixture
def waits(monkeypatch):
    """Records the pauses between attempts, in place of making them."""
    pauses = []
    monkeypatch.setattr("polywheel._toolchains.download.retries.sleep", pauses.append)
    return pauses
