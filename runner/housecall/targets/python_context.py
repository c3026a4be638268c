"""A trial's context, for a Python function in this process or in a child."""

import asyncio
import copy
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from housecall.processes.worker.context import Context
from housecall.targets.base import TrialContext

if TYPE_CHECKING:
    from housecall.worlds.live import LiveWorld


def own_context(trial: TrialContext) -> Context:
    return Context(_described(trial), _NearWorld(trial.world) if trial.world else None)


async def context_for_a_child(trial: TrialContext) -> dict[str, Any]:
    """As JSON, from which the child makes the Context."""
    return _described(trial) | {"world": trial.world and list(await trial.world.serve())}


def _described(trial: TrialContext) -> dict[str, Any]:
    return {
        "config": copy.deepcopy(dict(trial.config)),
        "files": {name: str(path) for name, path in trial.files.items()},
        "output_dir": str(trial.output_folder),
        "trace_id": trial.trace_id,
        "traceparent": trial.traceparent,
        "otlp_endpoint": trial.variables.get("OTEL_EXPORTER_OTLP_ENDPOINT"),
    }


class _NearWorld:
    """Its tools are called directly, and it is served only once the function asks for an address."""

    def __init__(self, world: "LiveWorld") -> None:
        self._world = world
        self._loop = asyncio.get_running_loop()

    def functions(self) -> dict[str, Callable[..., Any]]:
        return self._world.functions()

    def addresses(self) -> tuple[str, str]:
        # This may wait for the engine's loop, because a user's function never runs on it.
        return asyncio.run_coroutine_threadsafe(self._world.serve(), self._loop).result()
