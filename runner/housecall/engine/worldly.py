"""Put a target in a world: tell it where the world is, and take the world's own log as its tool calls."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import Any

from housecall.protocol.cases import Message
from housecall.protocol.results import Answer, ToolCall
from housecall.targets.base import Conversation, Target, TrialContext
from housecall.targets.python import PythonAgent
from housecall.worlds.live import LiveWorld

SERVER_NAME = "world"


@dataclass(frozen=True)
class InWorld:
    target: Target
    world: LiveWorld

    @asynccontextmanager
    async def converse(self, trial: TrialContext) -> AsyncIterator[Conversation]:
        placed = replace(trial, world=self.world)
        if not isinstance(self.target, PythonAgent):  # whose context has the world served, if that is needed
            addresses = await self.world.serve()
            variables = {"HOUSECALL_WORLD_URL": addresses.http_url, "HOUSECALL_MCP_URL": addresses.mcp_url}
            servers = {SERVER_NAME: addresses.mcp_url}
            placed = replace(placed, mcp_servers=servers, variables={**trial.variables, **variables})
        async with self.target.converse(placed) as conversation:
            yield _Witnessed(conversation, self.world)


@dataclass(frozen=True)
class _Witnessed:
    conversation: Conversation
    world: LiveWorld

    async def send(self, message: Any, history: Sequence[Message]) -> Answer:
        """What the agent reports of the world's tools is dropped: it may claim a call that it never made."""
        earlier = len(self.world.calls)
        answer = await self.conversation.send(message, history)
        own = [call for call in answer.tool_calls if call.name not in self.world.tool_names]
        logged = [
            ToolCall(
                name=call.name, args=call.args, result=call.result if call.error is None else {"error": call.error}
            )
            for call in self.world.calls[earlier:]
        ]
        return answer.model_copy(update={"tool_calls": [*logged, *own]})
