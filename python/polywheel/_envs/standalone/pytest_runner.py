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
    """A pytest plugin that spreads the tests over workers, and reports how they ended."""

    def __init__(self, workers: list[str], counts: str) -> None:
        """`workers` are values for xdist's `--tx`. `counts` is the file to report to."""
        self._workers = workers
        self._counts = Path(counts)

    # A wrapper, so that it comes before xdist reads these options.
    @pytest.hookimpl(hookwrapper=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Iterator[None]:
        """Choose xdist's workers, unless the project or the caller has."""
        if config.pluginmanager.has_plugin("xdist"):
            option = config.option
            if _suits_one_process(config) and not _caller_chose_workers(config):
                option.numprocesses = 0
            elif option.numprocesses is None and not option.tx and len(self._workers) > 1:
                option.tx = self._workers
                if option.dist == "no":
                    option.dist = "load"
        yield

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        """Write how many tests passed, failed, were skipped and so on."""
        counts = {outcome: len(reports) for outcome, reports in terminalreporter.stats.items()}
        self._counts.write_text(json.dumps(counts))


def _caller_chose_workers(config: pytest.Config) -> bool:
    """Return whether the command line, as opposed to the project's config, sets the workers."""
    arguments = config.invocation_params.args
    return any(word.startswith(("-n", "--numprocesses", "--tx")) for word in arguments)


def _suits_one_process(config: pytest.Config) -> bool:
    """Return whether the run picks out a few tests, or needs the terminal, which workers lack."""
    option = config.option
    picks_tests = option.keyword or any("::" in word for word in config.args)
    needs_terminal = option.usepdb or option.trace or option.capture == "no"
    return bool(picks_tests or needs_terminal)


if __name__ == "__main__":
    # Python puts a script's folder on the path, where its neighbours could hide a user's modules.
    sys.path.remove(str(Path(__file__).resolve().parent))
    defaults = _Defaults(**json.loads(sys.argv[1]))
    sys.exit(pytest.main(sys.argv[2:], plugins=[defaults]))
