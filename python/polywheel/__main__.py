"""The `polywheel` command: the invoke tasks, with no tasks.py."""

from invoke.program import Program

from polywheel import __version__
from polywheel.tasks import ns


def main() -> None:
    Program(name="polywheel", binary="polywheel", version=__version__, namespace=ns).run()


if __name__ == "__main__":
    main()
