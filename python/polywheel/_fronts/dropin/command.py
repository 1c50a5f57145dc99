"""The `build_ext` command."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from typing import Any

from setuptools import Distribution, Extension
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError

from polywheel._base.context import Context
from polywheel._base.errors import PolywheelError
from polywheel._fronts.boundary import boundary
from polywheel._fronts.dropin import handover


class BuildFailedError(CompileError, RuntimeError):
    """Projects that fall back to pure Python catch setuptools' error, or the one torch raises."""


class BuildExtension(build_ext):
    """Builds all extensions as one ninja graph, with precompiled headers and kept objects."""

    no_python_abi_suffix = False
    use_ninja = True
    _handed_over = False

    @classmethod
    def with_options(cls, **options: Any) -> type[BuildExtension]:
        """Return a subclass that is always made with these options."""

        def __init__(self: BuildExtension, *args: Any, **kwargs: Any) -> None:
            super(preset, self).__init__(*args, **(kwargs | options))

        preset: Any = type(cls.__name__, (cls,), {"__init__": __init__})
        return preset  # type: ignore[no-any-return]

    def __init__(self, dist: Distribution, **options: Any) -> None:
        super().__init__(dist, **options)
        self._options = options

    def get_ext_filename(self, fullname: str) -> str:
        filename: str = super().get_ext_filename(fullname)  # type: ignore[no-untyped-call]
        folder, name = os.path.split(filename)
        if self.no_python_abi_suffix:
            return os.path.join(folder, name.partition(".")[0] + os.path.splitext(name)[1])
        return filename

    def build_extensions(self) -> None:
        self.check_extensions_list(self.extensions)
        try:
            reason = handover.reason_for_machine(Context(dict(os.environ)))
        except PolywheelError as error:
            raise BuildFailedError(str(error)) from None
        if reason := reason or handover.reason_for_build(self.extensions, self.compiler):
            self._hand_over(reason)
            super().build_extensions()
            return
        # An override expects each file to exist once its own call returns.
        overridden = type(self).build_extension is not BuildExtension.build_extension
        alone = [one for one in self.extensions if overridden or one.optional or self._waits(one)]
        if together := [one for one in self.extensions if one not in alone]:
            self._build(together)
        for extension in alone:
            with self._filter_build_errors(extension):  # type: ignore[attr-defined]
                self.build_extension(extension)

    def build_extension(self, ext: Extension) -> None:
        if self._handed_over:
            super().build_extension(ext)
        else:
            self._build([ext])

    def _waits(self, extension: Extension) -> bool:
        """Say whether it may link to an earlier extension, whose file must be in place by then."""
        folders = (os.path.abspath(self.build_lib), os.path.relpath(self.build_lib))
        words = (
            *self.compiler.library_dirs,
            *extension.library_dirs,
            *extension.extra_objects,
            *(extension.extra_link_args or ()),
        )
        return any(folder in str(word) for word in words for folder in folders)

    def _build(self, extensions: Sequence[Extension]) -> None:
        with boundary() as ctx:
            from polywheel._fronts.dropin.build import build

            try:
                build(ctx, self, extensions)
            except PolywheelError as error:
                raise BuildFailedError(str(error)) from None

    def _hand_over(self, reason: str) -> None:
        """Put torch's class next in line, so that a subclass's overrides still apply."""
        print(f"polywheel: building with torch's BuildExtension, as {reason}", file=sys.stderr)
        try:
            theirs = handover.torch_module().BuildExtension
        except ImportError as error:
            hint = "hint: install torch, or add it to build-system.requires"
            raise BuildFailedError(f"torch's builder cannot be loaded: {error}\n{hint}") from None
        if issubclass(theirs, BuildExtension):
            raise BuildFailedError(f"{handover.MODULE}.BuildExtension was replaced by polywheel's")
        fresh = theirs(self.distribution, **self._options)
        self.use_ninja = self.use_ninja and fresh.use_ninja
        vars(self).update(vars(fresh) | vars(self))
        # Left to timestamps, setuptools would keep a binary whose headers or flags have changed.
        self.force = self.compiler.force = True
        self._handed_over = True
        if not isinstance(self, theirs):
            self.__class__ = type(type(self).__name__, (type(self), theirs), {})
