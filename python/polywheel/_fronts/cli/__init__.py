"""The front of nox sessions, invoke tasks and the `polywheel` command."""
