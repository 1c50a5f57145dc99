"""Builds that between them make polywheel read, and give to scripts, its released variables.

Each function is named by a `[variables.situations.NAME]` table of a release.
"""

import sys
from pathlib import Path

from tests.support.file_server import serving
from tests.support.packages import make_torch
from tests.support.sdks import cuda_toolkit, kunlunxin_sdk, put, script
from tests.support.workspace import Workspace, need

TRACER = Path(__file__).with_name("trace_variables.py")
PROJECT = """
[project]
name = "acme"
version = "1.0"
[tool.polywheel]
package = "acme"
[tool.polywheel.plugin]
script = "plugin/build.sh"
depends-on = ["python", "framework"]
"""
# What a build takes from the caller. Any other variable that a script sees came from polywheel.
INHERITED = ("PATH", "HOME", "TMPDIR", "LD_LIBRARY_PATH", "POLYWHEEL_CACHE_DIR")


class TracedProject(Workspace):
    """A project that notes which variables polywheel reads, and which its plugin script gets."""

    def __init__(self, folder, env):
        env = {name: env[name] for name in INHERITED if name in env}
        env |= {"POLYWHEEL_OFFLINE": "1", "POLYWHEEL_COMPILER_CACHE": "none"}
        super().__init__(folder / "project", env)
        self.folder = folder
        self.write("pyproject.toml", PROJECT)
        self.write("acme/__init__.py", "from . import _native\n\n_native.load()\n")
        self.write("plugin/build.sh", f"env -0 >>'{folder}/given'\n")
        (folder / "given").touch()

    def trace(self, module, *args, **options):
        return self.run(sys.executable, TRACER, self.folder / "read", module, *args, **options)

    def variables_read(self):
        return set((self.folder / "read").read_text().split())

    def variables_given(self):
        """Return the variables that the script got and that are not just the caller's."""
        given = set()
        for entry in (self.folder / "given").read_text().split("\0")[:-1]:
            name, _, value = entry.partition("=")
            if self.env.get(name) != value:
                given.add(name)
        return given


def cpu(project):
    project.write("kernel.c", "long value(void) { return 1; }\n")
    project.write("kernel.cpp", "long other() { return 2; }\n")
    project.append(
        "pyproject.toml",
        """
        [tool.polywheel.extensions."acme.kernel"]
        sources = ["kernel.c", "kernel.cpp"]
        abi = "none"
        [tool.polywheel.features.mooncake]
        headers = ["no_such_header.h"]
        """,
    )
    project.trace("polywheel", "wheel")


def framework(project):
    wheels = make_torch(project.folder / "wheels", "2.9.1").parent
    project.configure('framework = "torch==2.9.1"')
    project.env |= {"PIP_FIND_LINKS": str(wheels), "PIP_NO_INDEX": "1"}
    project.trace("polywheel", "plugin")


def compiler_cache(project):
    need("ccache")
    project.env |= {"POLYWHEEL_COMPILER_CACHE": "ccache", "CCACHE_DIR": str(project.folder / "cc")}
    project.trace("polywheel", "plugin")


def cuda(project):
    project.append("pyproject.toml", "[tool.polywheel.backends.cuda]")
    toolkit = cuda_toolkit(project.folder / "cuda", "13.0")
    # On PATH, so that every variable that could name another toolkit is looked at first.
    project.env["PATH"] = f"{toolkit}/bin:{project.env['PATH']}"
    project.env["CUDA_VISIBLE_DEVICES"] = ""
    project.trace("polywheel", "plugin")


def rocm(project):
    project.append("pyproject.toml", '[tool.polywheel.backends.rocm]\narchs = ["gfx90a"]')
    toolkit = project.folder / "rocm"
    script(
        toolkit / "llvm/bin/clang++",
        """
        case "$*" in *--print-supported-cpus*) echo gfx90a; exit ;; esac
        exec g++ -D__clang__ -D__clang_major__=19 -D__clang_minor__=0 -D__clang_patchlevel__=0 "$@"
        """,
    )
    for name in ("ocml.bc", "oclc_isa_version_90a.bc"):
        put(toolkit / "amdgcn/bitcode" / name)
    put(toolkit / "lib/libamdhip64.so.6.3")
    put(toolkit / "include/hip/hip_runtime.h")
    version = "#define HIP_VERSION_MAJOR 6\n#define HIP_VERSION_MINOR 3\n"
    put(toolkit / "include/hip/hip_version.h", version)
    project.env["HIP_PATH"] = str(toolkit)
    project.trace("polywheel", "plugin")


def xpu(project):
    project.append("pyproject.toml", "[tool.polywheel.backends.xpu]")
    project.env |= kunlunxin_sdk(project.folder / "sdk")
    project.trace("polywheel", "plugin")


def ascend(project):
    project.append("pyproject.toml", '[tool.polywheel.backends.ascend]\narchs = ["Ascend910B1"]')
    project.env |= {"ASCEND_HOME_PATH": str(project.folder), "USE_ASCEND_LLVM": "0"}
    project.trace("polywheel", "plugin")


def vendors(project):
    for name in ("cambricon", "enflame", "hcu", "iluvatar", "metax", "mthreads", "tsingmicro"):
        project.append("pyproject.toml", f"[tool.polywheel.backends.{name}]")
    project.trace("polywheel", "doctor", "--json")


def toolchains(project):
    """A download, from a loopback server, and the catalog's LLVM, from a local folder."""
    del project.env["POLYWHEEL_OFFLINE"]
    project.append("pyproject.toml", '[tool.polywheel.toolchains.llvm]\npath = "."\nenabled = true')
    with serving() as server:
        url = server.add("prebuilt.so", b"a plugin")
        table = f'url = "{url}"\nplugin = "prebuilt.so"'
        project.append("pyproject.toml", f"[tool.polywheel.toolchains.mytool]\n{table}")
        project.trace("polywheel", "plugin", POLYWHEEL_COMPILE_PLUGIN=1)


def pip(project):
    project.append(
        "pyproject.toml", "[tool.polywheel.backends.cpu]\n[tool.polywheel.backends.rocm]"
    )
    project.write("setup.py", "from polywheel.setuptools import setup\n\nsetup()\n")
    project.trace("setup", "bdist_wheel", BUILD_WITH_CPU=1)


def drop_in(project):
    (project.root / "pyproject.toml").unlink()
    project.write("kernel.c", "long value(void) { return 1; }\n")
    project.write(
        "setup.py",
        """
        from setuptools import Extension, setup
        from polywheel.cpp_extension import BuildExtension, include_paths

        include_paths("cuda")
        setup(
            name="acme",
            packages=[],
            ext_modules=[Extension("kernel", ["kernel.c"])],
            cmdclass={"build_ext": BuildExtension},
        )
        """,
    )
    project.trace("setup", "build_ext")
