"""Runs pytest with polywheel's defaults, which give way to the project's and the caller's.

The first argument holds the settings as JSON, and the rest are pytest's.
"""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest


class _Defaults:
    def __init__(self, workers: list[str], counts: str) -> None:
        self._workers = workers
        self._counts = Path(counts)

    # A wrapper, so that it comes before xdist reads these options.
    @pytest.hookimpl(hookwrapper=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Iterator[None]:
        option = config.option
        if config.pluginmanager.has_plugin("xdist"):
            given = config.invocation_params.args
            chosen = any(word.startswith(("-n", "--numprocesses", "--tx")) for word in given)
            narrow = option.keyword or any("::" in word for word in config.args)
            live = option.usepdb or option.trace or option.capture == "no"
            if not chosen and (narrow or live):
                option.numprocesses = 0
            elif option.numprocesses is None and not option.tx and len(self._workers) > 1:
                option.tx = self._workers
                option.dist = "load" if option.dist == "no" else option.dist
        yield

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        counts = {kind: len(reports) for kind, reports in terminalreporter.stats.items()}
        self._counts.write_text(json.dumps(counts))


if __name__ == "__main__":
    sys.path.remove(str(Path(__file__).resolve().parent))
    sys.exit(pytest.main(sys.argv[2:], [_Defaults(**json.loads(sys.argv[1]))]))
