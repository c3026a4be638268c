from tests.runner.device.discovery.running import running

__all__ = ["running"]
