"""The worlds that a suite may name without declaring them, and the package that worlds need."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path

from housecall.errors import UsageError
from housecall.protocol.suite.worlds.world import World, WorldRef


def require_mcp() -> None:
    """Found out before the first trial, or it would look like a fault of the agent's."""
    if find_spec("mcp") is None:
        raise UsageError(
            "This suite has a world, which is served with the mcp package, and this install has none. "
            "Install the runner's worlds extra: pip install mcp"
        )


def resolve(world: WorldRef) -> World:
    return _load(world) if isinstance(world, str) else world


@cache
def _load(name: str) -> World:
    from ruamel.yaml import YAML

    return World.model_validate(YAML(typ="safe").load(Path(__file__).with_name(f"{name}.yaml").read_bytes()))
