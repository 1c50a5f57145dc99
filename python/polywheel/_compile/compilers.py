# SHIM
from pathlib import Path

from polywheel._base.context import Context
from polywheel._compile.commands.default_flags import default_flags as default_flags
from polywheel._compile.commands.default_flags import environment_flags as environment_flags
from polywheel._compile.drivers import host_driver
from polywheel._compile.drivers.detect import host_compilers as host_compilers
from polywheel._compile.drivers.detect import identify as identify
from polywheel._compile.model import Compilers
from polywheel._compile.settings import CACHES as CACHES
from polywheel._compile.settings import command_of as command_of
from polywheel._compile.settings import words_of as words_of


def sanitizer_runtime(ctx: Context, compilers: Compilers) -> tuple[Path, ...]:
    return host_driver(compilers.cxx).sanitizer_runtime(ctx, ctx.host)
