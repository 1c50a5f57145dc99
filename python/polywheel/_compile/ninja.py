# SHIM
from typing import Any

from polywheel._compile.run import ninja
from polywheel._compile.run.ninja import Edge as Edge
from polywheel._compile.run.ninja import shell as shell
from polywheel._compile.run.ninja import write as write


def run(*args: Any) -> None:
    ctx, root, path, edges, jobs, finished = args
    ninja.run(ctx, root, path, edges, jobs=jobs, finished=finished)
