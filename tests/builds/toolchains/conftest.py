from tests.support.toolchains import fetcher, server

__all__ = ["fetcher", "server"]
