"""The worlds that a suite may name without declaring them."""

from functools import cache
from pathlib import Path

from housecall.protocol.worlds import World, WorldRef


def resolve(world: WorldRef) -> World:
    return _load(world) if isinstance(world, str) else world


@cache
def _load(name: str) -> World:
    from ruamel.yaml import YAML

    return World.model_validate(YAML(typ="safe").load(Path(__file__).with_name(f"{name}.yaml").read_bytes()))
