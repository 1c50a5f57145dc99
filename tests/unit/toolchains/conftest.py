from tests.support.toolchains import fetcher, server, waits

__all__ = ["fetcher", "server", "waits"]
