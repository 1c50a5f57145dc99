"""Drives the compile engine in this process, and calls into what it built."""

import ctypes
import os
import shutil

from msgspec.structs import replace

from polywheel._base import state
from polywheel._base.context import Context
from polywheel._base.flags import Flags
from polywheel._compile import engine
from polywheel._compile.drivers.detect import host_compilers
from polywheel._compile.model import Binary, Graph, SpeedSettings
from polywheel._compile.report.timeline import TIMELINE, Timeline
from tests.support.workspace import Recorder, Workspace


class Rig(Workspace):
    """A project of one library, whose `int value()` shows what was compiled into it."""

    def __init__(self, root, env, *sources, **flags):
        super().__init__(root, dict(env))
        self.work = root / "build"
        self.binary = Binary("lib", self.work / "lib.so", sources, Flags(**flags))
        self.options = {"name": "target", "speed": SpeedSettings(cache="none")}
        self.clang_root = self.device = None

    def flags(self, **flags):
        self.binary = replace(self.binary, flags=replace(self.binary.flags, **flags))

    def change(self, **fields):
        self.binary = replace(self.binary, **fields)

    def speed(self, **fields):
        self.options["speed"] = replace(self.options["speed"], **fields)

    def script(self, name, text):
        path = self.write(name, "#!/bin/sh\n" + text)
        path.chmod(0o755)
        return path

    def graph(self, ctx, *binaries):
        compilers = replace(host_compilers(ctx, None, self.clang_root), device=self.device)
        binaries = binaries or (self.binary,)
        return Graph(
            root=self.root,
            work=self.work,
            platform=ctx.host,
            compilers=compilers,
            binaries=binaries,
            **self.options,
        )

    def build(self, *binaries):
        """Return the sources that were compiled, or None if there was nothing to do."""
        self.report, reasons = Recorder(), []
        ctx = Context(self.env, self.report)
        self.summary = engine.build(ctx, self.graph(ctx, *binaries), reasons.append)
        self.reason = "".join(reasons)
        assert (self.summary is None) == (not reasons)
        if self.summary is None:
            return None
        return sorted(span.label for span in self.spans("compile") if not span.failed)

    def spans(self, kind):
        path = self.work / self.options["name"] / TIMELINE
        timeline = state.load(Context(self.env), path, Timeline)
        return [span for span in timeline.spans if span.kind == kind]

    def value(self, binary=None):
        # The loader keeps a library for good, so each one is loaded under a new name.
        copy = self.root.with_name(f"{os.urandom(6).hex()}.so")
        shutil.copy((binary or self.binary).output, copy)
        return ctypes.CDLL(str(copy)).value()

    def bytes(self):
        return self.binary.output.read_bytes()


USER = '#include <fw/all.h>\nextern "C" int value() { return framework_value(); }\n'
_UMBRELLA = """
#pragma once
#include <base.h>
#define FRAMEWORK 1
#ifndef MODE
#define MODE 1
#endif
static inline int framework_value() { return BASE + MODE; }
"""


def miniature(root, env, shared):
    """Three sources on a framework of one header, with a store of their own under `shared`."""
    env = env | {"POLYWHEEL_CACHE_DIR": str(shared / "store")}
    folders = (str(shared / "framework"), str(shared / "system"))
    rig = Rig(root, env, "a.cpp", "b.cpp", "value.cpp", system_include_dirs=folders)
    if not (shared / "framework").exists():
        rig.write(shared / "framework/fw/all.h", _UMBRELLA)
        rig.write(shared / "system/base.h", "#define BASE 100\n")
    rig.write("value.cpp", USER)
    for name in "ab":
        rig.write(f"{name}.cpp", f"#include <fw/all.h>\nint {name} = framework_value();\n")
    rig.change(precompile=("fw/larger.h", "fw/all.h"), module_defines=("MODULE=lib",))
    rig.options["frozen_dirs"] = folders[:1]
    return rig
