"""Turns the files that a compile read into facts, with the places where a header would win."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec import Struct

from polywheel._base import state
from polywheel._base.freshness import MISSING
from polywheel._compile.facts import Observer
from polywheel._compile.model import Graph
from polywheel._compile.recipes import Recipe, frozen_prefixes

_WORD = re.compile(r"(?:\\[^\n]|[^ \t\n\\])+")
_ESCAPE = re.compile(r"(\\*)\1\\([ \t])|\\([#:])|\$(\$)")
_INCLUDE = re.compile(rb'#[ \t]*include(?:_next)?[ \t]*(?:"([^"\n]+)"|<([^>\n]+)>|([A-Za-z_]))')
_HAS_INCLUDE = re.compile(rb'__has_include(?:_next)?\s*\(\s*["<]([^">\n]+)')

# The assembler reads these, and no compiler lists them. In C, the quotes are escaped.
_EMBEDDED = re.compile(rb'\.inc(?:bin|lude)[ \t]+\\?"([^"\\\n]+)')


def parse_depfile(text: str) -> list[str]:
    """Return the files of a Makefile rule, as gcc, clang and nvcc write one."""
    words = _WORD.findall(text.partition(":")[2].replace("\\\n", " ").partition("\n")[0])
    names = (_ESCAPE.sub(r"\1\2\3\4", w) if "\\" in w or "$" in w else w for w in words)
    return list(dict.fromkeys(name.removeprefix("./") for name in names))


class _Scan(Struct, frozen=True):
    """What a file's text asks for, whichever way its conditions go."""

    quoted: tuple[str, ...] = ()
    angled: tuple[str, ...] = ()
    tested: tuple[str, ...] = ()
    embedded: tuple[str, ...] = ()
    computed: bool = False
    dated: bool = False


class Headers:
    def __init__(self, graph: Graph, observer: Observer) -> None:
        self._observer = observer
        self._frozen = frozen_prefixes(graph)
        self._facts: dict[tuple[str, ...], dict[str, list[str]]] = {}
        self._scans: dict[str, _Scan] = {}
        self._listings: dict[str, frozenset[str]] = {}
        self._rivals: dict[tuple[str, ...], set[str]] = {}
        self._leads: dict[tuple[Recipe, str], list[str]] = {}

    def facts(self, recipe: Recipe, sources: Iterable[str], reads: Iterable[str]) -> list[str]:
        """Return the facts of a compile, with its sources first."""
        sources = [source.removeprefix("./") for source in sources]
        reads = dict.fromkeys([*sources, *reads])
        if recipe.language == "hip":  # clang lists only what the host pass read.
            reads.update(dict.fromkeys(self.reachable(recipe, sources)))
        known = self._facts.setdefault(recipe.search, {})
        found = [f"={path}" for path in (*sources, *recipe.named_files)]
        for path in reads:
            if path not in known:
                shadows = () if path in sources else self._shadows(recipe, path)
                known[path] = [*self._own_facts(recipe, path), *shadows]
            found += known[path]
        # An include line with a macro could have named any of these files.
        computing = (path for path in reads if path in self._scans and self._scans[path].computed)
        for folder in dict.fromkeys(map(os.path.dirname, computing)):
            names = (name for read in reads for _, name in _spellings(recipe, read))
            found += [self._lookup(folder, name) for name in names]
        return list(dict.fromkeys(found))

    def reachable(self, recipe: Recipe, sources: Iterable[str]) -> list[str]:
        """Return the project's files that include lines could lead to from these sources."""
        found = list(sources)
        seen = set(found)
        for path in found:
            for header in self._leads_to(recipe, path):
                if header not in seen and not self._is_foreign(recipe, header):
                    found.append(header)
                seen.add(header)
        return found

    def _leads_to(self, recipe: Recipe, path: str) -> list[str]:
        """Return the files that one file's include lines and `__has_include` tests would find."""
        if (recipe, path) not in self._leads:
            scan = self._scan(recipe, path)
            found = self._leads[recipe, path] = []
            for name in (*scan.quoted, *scan.tested, *scan.angled):
                for folder in (os.path.dirname(path), *recipe.search):
                    candidate = os.path.normpath(os.path.join(folder, name))
                    if self._observer.value(f"?{candidate}") != MISSING:
                        found.append(candidate)
                        break
        return self._leads[recipe, path]

    def may_read(self, recipe: Recipe, source: str, macros: Iterable[str]) -> bool:
        """Say whether a source, its headers or its flags could use one of these macros."""
        paths = self.reachable(recipe, [source, *recipe.named_files])
        texts = [str(recipe.options).encode(), *map(self._text, paths)]
        unknown = any(self._scan(recipe, path).computed for path in paths)
        return unknown or any(name.encode() in text for name in macros for text in texts)

    def _text(self, path: str) -> bytes:
        file = Path(self._observer.locate(path))
        return file.read_bytes() if file.is_file() else b""

    def cache_key(self, recipe: Recipe, sources: Iterable[str]) -> str:
        """Return a key for what shapes an object and a compiler cache would not notice.

        The first such thing is a new file that takes over from one of the headers.
        """
        own = [folder for folder in recipe.search if not self._is_foreign(recipe, f"{folder}/")]
        if recipe.search not in self._rivals:
            others = [folder for folder in recipe.search if folder not in own]
            found = (path for mine in own for other in others for path in self._common(mine, other))
            self._rivals[recipe.search] = set(found)
        rivals = list(self._rivals[recipe.search])
        reached = self.reachable(recipe, [*sources, *recipe.named_files])
        if any(self._scan(recipe, path).computed for path in reached):
            near = {*own, *map(os.path.dirname, reached)}
            rivals += [f"{folder}/{name}" for folder in near for name in self._listing(folder)]
        found_there = {header for path in reached for header in self._leads_to(recipe, path)}
        unseen = [recipe.settings["the compiler"], recipe.settings["the processor"]]
        unseen += [
            self._observer.value(f) for path in reached for f in self._embedded(recipe, path)
        ]
        if any(self._scan(recipe, path).dated for path in reached):
            unseen.append(self._observer.value("$SOURCE_DATE_EPOCH"))
        if recipe.on_device:  # `nvcc -E` shows the code for one arch, and none of the host's.
            unseen += [recipe.key, *(self._observer.value(f"={path}") for path in reached)]
        return state.key_of(sorted({*reached, *found_there}), sorted(rivals), unseen)

    def _common(self, mine: str, other: str) -> Iterator[str]:
        """Yield the paths, at any depth, in one folder that the other holds too."""
        for name in self._listing(mine) & self._listing(other):
            yield f"{mine}/{name}"
            yield from self._common(f"{mine}/{name}", f"{other}/{name}")

    def _listing(self, folder: str) -> frozenset[str]:
        if folder not in self._listings:
            path = self._observer.locate(folder)
            self._listings[folder] = frozenset(os.listdir(path) if os.path.isdir(path) else ())
        return self._listings[folder]

    def _own_facts(self, recipe: Recipe, path: str) -> Iterator[str]:
        if path.startswith(self._frozen):
            return
        yield f"={path}"
        scan = self._scan(recipe, path)
        for name in (*scan.quoted, *scan.tested):
            yield self._lookup(os.path.dirname(path), name)
        for name in scan.tested:
            yield from (self._lookup(folder, name) for folder in recipe.search)
        yield from self._embedded(recipe, path)
        if scan.dated:
            yield "$SOURCE_DATE_EPOCH"

    def _embedded(self, recipe: Recipe, path: str) -> Iterator[str]:
        """Yield the facts of the files that the assembler is told to read."""
        for name in self._scan(recipe, path).embedded:
            for folder in (".", *recipe.search):
                place = self._lookup(folder, name)
                if self._observer.value(place) != MISSING:
                    yield f"={place[1:]}"
                    break
                yield place

    def _shadows(self, recipe: Recipe, path: str) -> Iterator[str]:
        for place, name in _spellings(recipe, path):
            for folder in recipe.search[:place]:
                if not f"{folder}/".startswith(self._frozen):
                    yield self._lookup(folder, name)

    def _lookup(self, folder: str, name: str) -> str:
        """Return the fact that settles whether a folder holds a header: its first absent part."""
        path = "" if folder in ("", ".") or name.startswith("/") else folder + "/"
        *parents, last = name.split("/")
        for part in parents:
            path += part + "/"
            if self._observer.value(f"?{path}") == MISSING:
                return f"?{path}"
        return f"?{path}{last}"

    def _is_foreign(self, recipe: Recipe, path: str) -> bool:
        system = (*recipe.compiler.include_dirs, *recipe.python_dirs)
        return path.startswith((*self._frozen, *(f"{folder}/" for folder in system)))

    def _scan(self, recipe: Recipe, path: str) -> _Scan:
        if path not in self._scans:
            text = b"" if self._is_foreign(recipe, path) else self._text(path)
            lines = _INCLUDE.findall(text)
            self._scans[path] = _Scan(
                quoted=_decoded(line[0] for line in lines),
                angled=_decoded(line[1] for line in lines),
                tested=_decoded(_HAS_INCLUDE.findall(text)),
                embedded=_decoded(_EMBEDDED.findall(text)),
                computed=any(line[2] for line in lines),
                dated=b"__DATE__" in text or b"__TIME__" in text,
            )
        return self._scans[path]


def _decoded(names: Iterable[bytes]) -> tuple[str, ...]:
    return tuple(name.decode(errors="replace") for name in names if name and b"\0" not in name)


def _spellings(recipe: Recipe, path: str) -> Iterator[tuple[int, str]]:
    """Yield each include folder's place, with the name that would find this file in it."""
    for place, folder in enumerate(recipe.search):
        if folder == "." and not path.startswith("/"):
            yield place, path
        elif path.startswith(prefix := folder.removeprefix("./") + "/"):
            yield place, path[len(prefix) :]
