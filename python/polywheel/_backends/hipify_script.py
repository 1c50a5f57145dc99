"""Runs torch's hipify on the current folder, under the build environment's Python.

Arguments: torch's folder, and a JSON file that names the work. It prints where each file went.
"""

import contextlib
import importlib
import json
import os
import sys
import types


def main(torch_root: str, job_file: str) -> None:
    # hipify is pure Python. Empty parents let it be imported without the seconds that torch takes.
    for name, folder in (("torch", torch_root), ("torch.utils", os.path.join(torch_root, "utils"))):
        sys.modules[name] = types.ModuleType(name)
        sys.modules[name].__path__ = [folder]
    hipify = importlib.import_module("torch.utils.hipify.hipify_python").hipify
    with open(job_file, encoding="utf-8") as file:
        job = json.load(file)
    here = os.getcwd()
    with contextlib.redirect_stdout(sys.stderr):
        results = hipify(
            project_directory=here,
            output_directory=here,
            header_include_dirs=job["include_dirs"],
            includes=[],
            extra_files=[os.path.join(here, name) for name in job["names"]],
            show_progress=False,
            is_pytorch_extension=True,
            hipify_extra_files_only=True,
        )
    moved = {name: results[os.path.join(here, name)].hipified_path for name in job["names"]}
    json.dump({name: os.path.relpath(path or name) for name, path in moved.items()}, sys.stdout)


if __name__ == "__main__":
    main(*sys.argv[1:])
