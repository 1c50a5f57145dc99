import torch  # noqa: F401

from probe import _full, _limited

REPORTS = [_full.report, _limited.report]
