import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent / "python"))

from polywheel.tasks import ns

__all__ = ["ns"]
