"""A new device compiler takes one new driver, and no other change to the engine."""

from polywheel._compile import drivers
from polywheel._compile.drivers.base import DeviceDriver
from polywheel._compile.drivers.detect import identify
from polywheel._compile.model import Archs, DeviceCompiler
from tests.support.engine import Rig


class Acme(DeviceDriver):
    """Compiles `.acme` sources, which are C."""

    name = "acme"
    variables = ("ACME_FLAGS",)


def test_it_compiles_its_sources_for_its_archs_and_tracks_them(workspace, ctx, monkeypatch):
    monkeypatch.setitem(drivers.DEVICE_DRIVERS, Acme.name, Acme)
    rig = Rig(workspace.root, workspace.env, "kernel.acme", "host.c")
    rig.device = DeviceCompiler(
        compiler=identify(ctx, ["cc"], "PATH"),
        driver=Acme.name,
        language="acme",
        suffixes=(".acme",),
        flags=("-x", "c"),
        archs=Archs(names=("a70",), flags=("-DARCH=70",), passes=1),
    )
    rig.write("n.h", "#define N 1\n")
    rig.write("kernel.acme", '#include "n.h"\nint kernel(void) { return ARCH + N; }\n')
    rig.write("host.c", "int kernel(void);\nint value(void) { return kernel(); }\n")
    assert (rig.build(), rig.value()) == (["host.c", "kernel.acme"], 71)
    rig.edit("n.h", "1", "2")
    assert (rig.build(), rig.value()) == (["kernel.acme"], 72)
    rig.env["ACME_FLAGS"] = "-fast"
    assert (rig.build(), rig.reason) == (["kernel.acme"], "ACME_FLAGS changed")
