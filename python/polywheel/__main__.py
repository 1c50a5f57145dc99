"""The `polywheel` command: the invoke tasks, with no tasks.py."""

import sys

from polywheel import __version__
from polywheel._fronts.boundary import importing


def main() -> None:
    """Run the tasks that the command line names."""
    with importing():
        from invoke.program import Program

        from polywheel._fronts.cli.wheel_tasks import with_several_wheels
        from polywheel.tasks import ns

    program = Program(name="polywheel", binary="polywheel", version=__version__, namespace=ns)
    program.run(with_several_wheels(sys.argv))


if __name__ == "__main__":
    main()
