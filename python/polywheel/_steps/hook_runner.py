"""Runs one hook. This is a script for the build environment, so it cannot import polywheel."""

import json
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace


def main(hooks: str, name: str, exchange: Path) -> None:
    build = SimpleNamespace(**json.loads(exchange.read_text(encoding="utf-8")), env={})
    build.root, build.python, build.files = map(Path, (build.root, build.python, build.files))
    build.plugin_outs = [Path(folder) for folder in build.plugin_outs]
    build.toolchains = {key: Path(root) for key, root in build.toolchains.items()}
    build.modules = {key: Path(file) for key, file in build.modules.items()}
    sys.path[0] = str(Path(hooks).parent)
    defined = runpy.run_path(hooks)
    if name in defined:
        defined[name](build)
    exchange.write_text(json.dumps({"env": {key: str(text) for key, text in build.env.items()}}))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
