"""The links that turn objects into a shared library, and the files that they read."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence

from msgspec import Struct

from polywheel._base import state
from polywheel._base.context import Context
from polywheel._base.flags import Flags
from polywheel._compile.facts import SHARED_LIBRARY
from polywheel._compile.model import Binary, Compiler, Graph
from polywheel._compile.options import files_named, inside
from polywheel._compile.recipes import Unit, arch_flags, device_flags, is_separable, wants_openmp

LINK_VARIABLES = ("LIBRARY_PATH", "LD_RUN_PATH")


class Link(Struct, frozen=True):
    label: str
    output: str
    compiler: Compiler
    arguments: tuple[str, ...]
    inputs: tuple[str, ...]
    folders: tuple[str, ...]
    """Where its `-l` flags are looked up, in order."""
    settings: dict[str, str]

    @property
    def key(self) -> str:
        return state.key_of(self.settings)

    def facts(self, root: str) -> list[str]:
        """Return the files that it reads, and the places where a library would win over those."""
        found = [f"={path}" for path in self.inputs]
        for name in _values("-l", self.arguments):
            names = [name[1:]] if name.startswith(":") else [f"lib{name}.so", f"lib{name}.a"]
            for folder in self.folders:
                paths = [f"{folder}/{each}" for each in names]
                there = [path for path in paths if os.path.isfile(os.path.join(root, path))]
                found += [("=" if path in there else "?") + path for path in paths]
                if there:
                    break
        archives = [fact[1:] for fact in found if fact[0] == "=" and fact.endswith(".a")]
        return found + [f"={path}" for each in archives for path in _thin_members(root, each)]


def _thin_members(root: str, archive: str) -> list[str]:
    """Return the files that a thin archive, such as Meson makes, names instead of holding."""
    path = os.path.join(root, archive)
    if not os.path.isfile(path):
        return []
    with open(path, "rb") as file:
        if file.read(8) != b"!<thin>\n":
            return []
        table = re.search(rb"// {46}(\d+) *`\n(.*)", file.read(), re.DOTALL)
    names = table[2][: int(table[1])].split(b"/\n")[:-1] if table else []
    return [os.path.join(os.path.dirname(archive), os.fsdecode(name)) for name in names]


def links_of(
    ctx: Context, graph: Graph, binary: Binary, units: Sequence[Unit], objects: Sequence[str]
) -> list[Link]:
    """Return a binary's link, after that of its device code if it has one."""
    compilers, root = graph.compilers, graph.root
    flags, links, objects = binary.flags, [], list(objects)
    device = compilers.device if any(unit.recipe.on_device for unit in units) else None
    if device:
        flags += device.link
    by_path = [name for name in flags.libraries if "/" in name]
    given = list(dict.fromkeys(inside(root, str(p)) for p in (*binary.link_inputs, *by_path)))
    whole = [inside(root, path) for path in binary.whole_archives]
    shared = [path for path in given if SHARED_LIBRARY.search(path)]
    static = [path for path in given if path not in shared]
    plain_c = all(unit.recipe.language == "c" for unit in units) and not static and not whole
    driver = compilers.c if plain_c and not binary.links_as_cxx else compilers.cxx
    if device and is_separable(binary, device.language):
        own = (*binary.device_link_flags, *device_flags(binary, device.language))
        archs = arch_flags(binary.device_link_flags) or arch_flags(own) or device.arch_flags
        if device.compiler.family == "nvcc":
            archives = [path for path in (*static, *whole) if path.endswith((".a", ".o"))]
            kernels = [o for unit, o in zip(units, objects, strict=True) if unit.recipe.on_device]
            links.append(_device_link(ctx, graph, binary, archs, flags, [*kernels, *archives]))
            objects.append(links[0].output)
            flags = Flags(libraries=("cudadevrt",)) + flags
        else:
            driver = device.compiler
            start = [flag for flag in device.flags if flag not in ("-x", "hip", "-xhip")]
            extra = (*start, "--hip-link", "-fgpu-rdc", *archs, *binary.device_link_flags)
            flags += Flags(link_flags=extra)

    arguments = ["-shared", *objects]
    if whole:
        arguments += ["-Wl,--whole-archive", *whole, "-Wl,--no-whole-archive"]
        # A sanitizer's runtime is preloaded, so its symbols are rightly missing here.
        arguments += [] if units or graph.sanitize else ["-Wl,-z,defs"]
    if static:
        arguments += ["-Wl,--start-group", *static, "-Wl,--end-group"]
    # Given by path, a library that has no SONAME would be needed by that path at run time.
    folders = [*(os.path.dirname(path) or "." for path in shared), *flags.library_dirs]
    arguments += dict.fromkeys(f"-L{inside(root, folder)}" for folder in folders)
    arguments += [f"-l:{os.path.basename(path)}" for path in shared]
    arguments += [f"-l{name}" for name in flags.libraries if name not in by_path]
    for flag, value in (("-soname", binary.soname), *(("-rpath", p) for p in binary.rpaths)):
        arguments += ["-Xlinker", flag, "-Xlinker", value] if value else []
    link_flags = list(flags.link_flags)
    if wants_openmp(binary) or "-fopenmp" in link_flags:
        # clang's own flag would bring a second runtime beside the framework's libgomp.
        runtime = "-lgomp" if driver.family == "clang" and compilers.gnu else "-fopenmp"
        link_flags = [*(flag for flag in link_flags if flag != "-fopenmp"), runtime]
    output = inside(root, binary.output)
    read = [*objects, *whole, *given, *files_named(root, link_flags)]
    link = _link(ctx, graph, binary.name, output, driver, [*arguments, *link_flags], read)
    return [*links, link]


def _device_link(
    ctx: Context, graph: Graph, binary: Binary, archs: Sequence[str], flags: Flags, read: list[str]
) -> Link:
    device = graph.compilers.device
    assert device is not None
    own = [flag for flag in binary.device_link_flags if flag != "-dlink"]
    arguments = [
        *device.flags,
        *(() if arch_flags(binary.device_link_flags) else archs),
        *("-dlink", "-Xcompiler=-fPIC", *read),
        *(f"-L{inside(graph.root, folder)}" for folder in flags.library_dirs),
        *own,
    ]
    output = f"{inside(graph.root, graph.work)}/objects/{state.key_of(arguments)}/device-link.o"
    return _link(ctx, graph, f"{binary.name} (device)", output, device.compiler, arguments, read)


def _link(
    ctx: Context,
    graph: Graph,
    label: str,
    output: str,
    compiler: Compiler,
    arguments: list[str],
    read: list[str],
) -> Link:
    inputs = dict.fromkeys(read)
    settings = {
        "the compiler": compiler.identity,
        f"what {label} links": state.key_of(read),
        "the link flags": state.key_of([word for word in arguments if word not in inputs]),
        **{name: ctx.env.get(name, "") for name in LINK_VARIABLES},
    }
    listed = [*_values("-L", arguments), *filter(None, settings["LIBRARY_PATH"].split(":"))]
    folders = [*(inside(graph.root, folder) for folder in listed), *compiler.library_dirs]
    return Link(label, output, compiler, tuple(arguments), tuple(inputs), tuple(folders), settings)


def _values(flag: str, arguments: Sequence[str]) -> list[str]:
    """Return what each use of a flag gives, joined to it, after it, or inside `-Wl,`."""
    words = [p for word in arguments for p in (word.split(",") if word[:4] == "-Wl," else [word])]
    pairs = zip(words, [*words[1:], ""], strict=True)
    return [word[len(flag) :] or after for word, after in pairs if word.startswith(flag)]
