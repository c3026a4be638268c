"""Put a target in a world: tell it where the world is, and take the world's own log as its tool calls."""

from collections.abc import AsyncIterator, Sequence, Set
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import Any

from housecall.evidence.tool_calls import places_among
from housecall.integrations.worlds.live import LiveWorld
from housecall.protocol.results.trials import Answer, ToolCall
from housecall.protocol.suite.cases import Message
from housecall.targets.base import Conversation, Target, TrialContext
from housecall.targets.python import PythonAgent

SERVER_NAME = "world"


@dataclass(frozen=True)
class InWorld:
    target: Target
    world: LiveWorld
    in_reach: bool  # whether the agent is told where the world is

    @asynccontextmanager
    async def converse(self, trial: TrialContext) -> AsyncIterator[Conversation]:
        placed = replace(trial, world=self.world)
        if not isinstance(self.target, PythonAgent):  # whose context has the world served, if that is needed
            addresses = await self.world.serve()
            variables = {"HOUSECALL_WORLD_URL": addresses.http_url, "HOUSECALL_MCP_URL": addresses.mcp_url}
            servers = {SERVER_NAME: addresses.mcp_url}
            placed = replace(placed, mcp_servers=servers, variables={**trial.variables, **variables})
        async with self.target.converse(placed) as conversation:
            yield _Witnessed(conversation, self.world, self.in_reach)


@dataclass(frozen=True)
class _Witnessed:
    conversation: Conversation
    world: LiveWorld
    in_reach: bool  # whether the agent is told where the world is

    async def send(self, message: Any, history: Sequence[Message]) -> Answer:
        """What the agent reports of the world's tools is dropped: it may claim a call that it never made."""
        earlier = len(self.world.calls)
        answer = await self.conversation.send(message, history)
        logged = [
            ToolCall(
                name=call.name, args=call.args, result=call.result if call.error is None else {"error": call.error}
            )
            for call in self.world.calls[earlier:]
        ]
        claimed = [call for call in answer.tool_calls if call.name in self.world.tool_names]
        confirmed = places_among(claimed, logged)
        seen = {
            "tool_calls": in_order(logged, answer.tool_calls, self.world.tool_names),
            "witnesses": [*answer.witnesses, "world"] if self.in_reach else answer.witnesses,
            "unlogged_tools": sorted({call.name for at, call in enumerate(claimed) if at not in confirmed}),
        }
        return answer.model_copy(update=seen)


def in_order(logged: list[ToolCall], reported: Sequence[ToolCall], world_tools: Set[str]) -> list[ToolCall]:
    """The log, with each call of another tool before the logged call that the agent reported next, or else last."""
    if all(call.name in world_tools for call in reported):
        return logged
    claimed = [index for index, call in enumerate(reported) if call.name in world_tools]
    places = {claimed[at]: place for at, place in places_among([reported[at] for at in claimed], logged).items()}
    groups, place = [[call] for call in logged] + [[]], len(logged)
    for index, call in reversed(list(enumerate(reported))):
        place = min(place, places.get(index, place))
        if call.name not in world_tools:
            groups[place].append(call)
    return [call for group in groups for call in reversed(group)]
