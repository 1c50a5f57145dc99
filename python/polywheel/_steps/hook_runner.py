"""Runs one hook. This is a script for the build environment, so it cannot import polywheel.

hooks.py starts it, writes the exchange file beforehand, and reads that file back afterwards.
"""

import json
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace


def main(hooks_file: str, hook: str, exchange_file: Path) -> None:
    """Call a hook with the build that `exchange_file` describes, then write its `env` there."""
    build = SimpleNamespace(**json.loads(exchange_file.read_text(encoding="utf-8")), env={})
    # JSON holds paths as strings, but hooks receive them as `Path` objects.
    build.root, build.python, build.files = map(Path, (build.root, build.python, build.files))
    build.plugin_outs = list(map(Path, build.plugin_outs))
    build.toolchains = {name: Path(root) for name, root in build.toolchains.items()}
    build.modules = {name: Path(file) for name, file in build.modules.items()}

    sys.path[0] = str(Path(hooks_file).parent)  # The hooks file may import modules beside it.
    namespace = runpy.run_path(hooks_file)
    if hook in namespace:
        namespace[hook](build)
    variables = {name: str(value) for name, value in build.env.items()}
    exchange_file.write_text(json.dumps({"env": variables}))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
