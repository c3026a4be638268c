"""Worlds: records that an agent reads and changes through tools, fresh for every trial."""

from housecall.integrations.worlds.host import resolve

__all__ = ["resolve"]
