"""Worlds need the mcp package, which the runner alone leaves out."""

from importlib.util import find_spec

from housecall.errors import UsageError


def require_mcp() -> None:
    """Found out before the first trial, or it would look like a fault of the agent's."""
    if find_spec("mcp") is None:
        raise UsageError(
            "This suite has a world, which is served with the mcp package, and this install has none. "
            "Install the runner's worlds extra: pip install mcp"
        )
