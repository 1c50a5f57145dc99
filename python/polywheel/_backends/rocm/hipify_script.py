"""Runs torch's hipify on the current folder, under the build environment's Python.

The arguments are torch's folder, and a JSON file with the `names` of the files to translate and
their `include_dirs`. The output is a JSON object that gives each file's new name.
"""

import contextlib
import importlib
import json
import os
import sys
import types


def _stub_package(name: str, folder: str) -> None:
    """Let a package's modules be imported without running its `__init__.py`."""
    package = types.ModuleType(name)
    package.__path__ = [folder]
    sys.modules[name] = package


def main(torch_root: str, job_file: str) -> None:
    """Translate the job's files, and print their new names."""
    # hipify is pure Python, and importing torch itself would take seconds.
    _stub_package("torch", torch_root)
    _stub_package("torch.utils", os.path.join(torch_root, "utils"))
    hipify = importlib.import_module("torch.utils.hipify.hipify_python").hipify
    with open(job_file, encoding="utf-8") as file:
        job = json.load(file)

    folder = os.getcwd()
    # hipify's own messages go to stderr, since stdout must hold only the JSON result.
    with contextlib.redirect_stdout(sys.stderr):
        results = hipify(
            project_directory=folder,
            output_directory=folder,
            header_include_dirs=job["include_dirs"],
            includes=[],
            extra_files=[os.path.join(folder, name) for name in job["names"]],
            show_progress=False,
            is_pytorch_extension=True,
            hipify_extra_files_only=True,
        )
    new_names = {}
    for name in job["names"]:
        new_path = results[os.path.join(folder, name)].hipified_path
        # A file that hipify skipped has no new path, and keeps its name.
        new_names[name] = os.path.relpath(new_path or name)
    json.dump(new_names, sys.stdout)


if __name__ == "__main__":
    main(*sys.argv[1:])
