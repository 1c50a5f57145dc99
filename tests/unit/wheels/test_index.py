import hashlib
from html.parser import HTMLParser

import msgspec
import pytest

from polywheel._base.errors import BuildError, ConfigError
from polywheel._config.model import Project
from polywheel._wheels import manifest
from polywheel._wheels.index import write_indexes
from tests.support.wheel_files import described, hand_packed


class Links(HTMLParser):
    def __init__(self, folder):
        super().__init__()
        self.found = []
        self.feed((folder / "index.html").read_text())

    def handle_starttag(self, tag, attrs):
        if tag == "a":
            self.found.append(dict(attrs))


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def listed(index):
    return sorted(path.name.removesuffix("-py3-none-any.whl") for path in index.rglob("*.whl"))


def known(dist, name, **facts):
    """Pack a wheel, and enter it in the manifest."""
    path = hand_packed(dist / f"{name}-py3-none-any.whl")
    entry = {"sha256": sha256(path.read_bytes()), "size": 0, "backends": ["cpu"]} | facts
    file = dist / manifest.FILE
    data = msgspec.json.decode(file.read_bytes()) if file.exists() else {"format": 1, "wheels": {}}
    data["wheels"][f"{name}-py3-none-any.whl"] = entry
    file.write_bytes(msgspec.json.encode(data))
    return path


def test_pages_have_normal_names_hashes_and_escaped_text(ctx, tmp_path):
    python = '>=3.10,<4"><script>'
    name = "Acme.Ops-1.0+cu130-py3-none-any.whl"
    wheel = hand_packed(tmp_path / "dist" / name, metadata=f"Requires-Python: {python}\n")
    (index,) = write_indexes(ctx, wheel.parent, tmp_path / "out")
    assert Links(index).found == [{"href": "acme-ops/"}]
    assert Links(index / "acme-ops").found == [
        {
            "href": f"{name.replace('+', '%2B')}#sha256={sha256(wheel.read_bytes())}",
            "data-core-metadata": f"sha256={sha256(described(wheel).encode())}",
            "data-requires-python": python,
        }
    ]
    assert (index / "acme-ops" / f"{name}.metadata").read_text() == described(wheel)


def test_each_backend_of_the_single_layout_has_an_index(ctx, tmp_path):
    known(tmp_path, "acme-1.0+cpu", single=True)
    known(tmp_path, "acme-1.0+cu130", single=True, backends=["cuda"])
    known(tmp_path, "acme_data-1.0", single=True, backends=["cpu", "cuda"])
    known(tmp_path, "acme-1.0+xpu.host", single=True, backends=["xpu"], host=True)
    known(tmp_path, "debug/acme-1.0+cpu.debug", single=True, debug=True)
    hand_packed(tmp_path / "acme_xpu_host-1.0-py3-none-any.whl")
    for _ in range(2):
        indexes = write_indexes(ctx, tmp_path, tmp_path / "index")
        assert {index.parent.name: listed(index) for index in indexes} == {
            "cpu": ["acme-1.0+cpu", "acme_data-1.0"],
            "cuda": ["acme-1.0+cu130", "acme_data-1.0"],
        }
    assert "left out acme-1.0+xpu.host-py3-none-any.whl: a host build" in ctx.report.notes


def test_a_removed_wheel_leaves_the_index_and_a_changed_one_is_refused(ctx, tmp_path):
    front, device = known(tmp_path, "acme-1.0"), known(tmp_path, "acme_cuda13_sm80-1.0")
    out = tmp_path / "index"
    assert write_indexes(ctx, tmp_path, out) == {out / "simple": 2}
    device.unlink()
    write_indexes(ctx, tmp_path, out)
    hand_packed(front, {"acme/a.py": b""})
    with pytest.raises(BuildError, match="has changed since it was built"):
        write_indexes(ctx, tmp_path, out)
    assert listed(out) == ["acme-1.0"]


def test_someone_elses_folder_is_never_replaced(ctx, tmp_path):
    known(tmp_path / "dist", "acme-1.0")
    with pytest.raises(ConfigError, match="is not an index that polywheel wrote"):
        write_indexes(ctx, tmp_path / "dist", tmp_path)


def test_host_wheels_alone_give_no_index(ctx, tmp_path):
    known(tmp_path, "acme-1.0+xpu.host", host=True)
    with pytest.raises(BuildError, match="no wheel that may be published"):
        write_indexes(ctx, tmp_path, tmp_path / "index")


def test_a_damaged_manifest_is_restarted_and_a_newer_one_is_kept(ctx, tmp_path):
    (tmp_path / manifest.FILE).write_text("{")
    assert manifest.read(ctx, tmp_path).wheels == {}
    assert "is damaged" in ctx.report.warnings[0]
    (tmp_path / manifest.FILE).write_text('{"format": 2, "wheels": []}')
    with pytest.raises(BuildError, match="newer polywheel"):
        manifest.read(ctx, tmp_path)


def test_forgetting_a_backend_removes_only_its_own_wheels_in_dist(ctx, tmp_path):
    dist = tmp_path / "dist"
    own, shared = known(dist, "acme_cpu-1.0"), known(dist, "acme-1.0", backends=["cpu", "cuda"])
    outside = known(dist, "../other-1.0")
    project = Project(root=tmp_path, name="acme", work=tmp_path / "work", lock_folder=tmp_path)
    assert manifest.forget(ctx, project, "cpu") == [own]
    assert outside.exists()
    assert manifest.forget(ctx, project, "cuda") == [shared]
    assert not list(dist.iterdir())
