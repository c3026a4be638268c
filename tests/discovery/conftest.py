from tests.discovery.running import running

__all__ = ["running"]
