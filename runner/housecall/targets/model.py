"""A language model as the thing under test."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

from housecall.protocol.cases import Message
from housecall.protocol.results import Answer
from housecall.protocol.targets import ModelTarget
from housecall.protocol.templates import names_in
from housecall.protocol.text import as_text
from housecall.providers.bounds import BUDGET_MAX_TOKENS
from housecall.providers.chat import Chat, Reply
from housecall.providers.client import ModelClient
from housecall.providers.failures import Cause, ModelFailure
from housecall.targets.answers import make_answer, too_large
from housecall.targets.base import (
    AgentError,
    AgentUnreachable,
    Conversation,
    NotTheAgentsFault,
    TargetFailure,
    TrialContext,
    timed_out,
)
from housecall.targets.filling import Values


class ModelAgent:
    def __init__(self, spec: ModelTarget, client: ModelClient, variables: Mapping[str, str] | None = None) -> None:
        self._spec = spec
        self._variables = variables or {}
        self._client = client

    def converse(self, trial: TrialContext) -> AbstractAsyncContextManager[Conversation]:
        return nullcontext(_ModelConversation(self._spec, self._client, trial, self._variables))


@dataclass(frozen=True)
class _ModelConversation:
    spec: ModelTarget
    client: ModelClient
    trial: TrialContext
    variables: Mapping[str, str]

    @property
    def timeout(self) -> float:
        return self.spec.timeout or self.trial.timeout

    def _messages(self, message: Any, history: Sequence[Message]) -> list[Message]:
        if self.spec.prompt is None:
            return [*history, Message(role="user", content=as_text(message))]
        prompt = Values.of_turn(self.trial, message, history, self.variables).fill_text(self.spec.prompt)
        holds_history = names_in(self.spec.prompt) & {"history", "messages"}
        return [*([] if holds_history else history), Message(role="user", content=prompt)]

    async def send(self, message: Any, history: Sequence[Message]) -> Answer:
        chat = Chat(self._messages(message, history), self.spec.system)
        try:
            reply = await self.client.complete(self.spec, chat, timeout=self.timeout)
        except ModelFailure as failure:
            raise self._blame(failure) from None
        try:
            return self._answer(reply)
        except AgentError as error:
            error.usage = reply.usage
            raise

    def _answer(self, reply: Reply) -> Answer:
        if reply.cut_by_budget:
            limit = f"{BUDGET_MAX_TOKENS:,} tokens, the limit under max_cost for a model without max_tokens"
            raise NotTheAgentsFault(f"{self.spec.name} was cut off at {limit}. Set its max_tokens.", usage=reply.usage)
        # Text that was cut off at max_tokens is still what this model gives with these settings, so it is graded.
        if reply.ending in ("refused", "filtered") or not reply.text.strip():
            raise AgentError(f"{self.spec.name} {reply.explain()}")
        events = [{"role": "tool_call", "tool_name": call.name, "tool_args": call.args} for call in reply.tool_calls]
        return make_answer(reply.text, reply.seconds, events=events, usage=reply.usage.model_dump())

    def _blame(self, failure: ModelFailure) -> TargetFailure:
        match failure.cause:
            case Cause.TIMEOUT if self.spec.timeout is None:
                return timed_out(self.timeout)
            case Cause.TIMEOUT | Cause.PROMPT_TOO_LONG | Cause.FILTERED:
                return AgentError(str(failure))
            case Cause.REPLY_TOO_LARGE:
                return too_large()
            # A key that is revoked in mid-run must not lower the pass rate of a model that was answering.
            case Cause.UNREACHABLE | Cause.KEY | Cause.NO_SUCH_MODEL if not self.client.has_answered(self.spec):
                return AgentUnreachable(str(failure))
            case _:
                return NotTheAgentsFault(str(failure), fatal=failure.fatal)
