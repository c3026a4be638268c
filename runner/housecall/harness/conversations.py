"""Turn assert-ai's calls, which name no case and no session, into separate conversations with a target."""

import asyncio
import uuid
from collections.abc import Callable, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from housecall.home import remove_tree
from housecall.processes.sandbox import UNCONFINED, Sandbox
from housecall.protocol.cases import Message
from housecall.protocol.results import Answer
from housecall.protocol.text import as_text
from housecall.targets.base import NotTheAgentsFault, Target, TargetFailure, TrialContext
from housecall.waiting import stop


@dataclass(frozen=True)
class Limits:
    max_turns: int
    concurrency: int
    answer_seconds: float


@dataclass(eq=False)
class _Talk:
    said: list[Message]
    connection: object
    turns: asyncio.Queue[tuple[str, asyncio.Future[Answer]] | None] = field(default_factory=asyncio.Queue)


class Conversations:
    """A conversation may hold a child process, so each is closed as soon as it is known to be over."""

    def __init__(
        self,
        target: Target,
        limits: Limits,
        workspaces: Path,
        prompts: Callable[[], Set[str]],
        sandbox: Sandbox = UNCONFINED,
    ) -> None:
        self._sandbox = sandbox
        self._target = target
        self._limits = limits
        self._workspaces = workspaces
        self._prompts = prompts
        self._waiting: list[_Talk] = []  # for their next turn, the longest first
        self._tasks: set[asyncio.Task[None]] = set()

    async def answer(self, message: str, earlier: Sequence[Message], connection: object) -> Answer:
        """Raises TargetFailure, which ends that conversation."""
        talk = self._take(earlier, connection) or self._begin(earlier, connection)
        talk.connection = connection
        answered: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
        talk.turns.put_nowait((message, answered))
        answer = await asyncio.shield(answered)
        is_prompt = not earlier and message.strip() in self._prompts()
        if is_prompt or len(_asked(talk.said)) >= self._limits.max_turns:
            talk.turns.put_nowait(None)
        else:
            self._waiting.append(talk)
        # A scenario that assert-ai gives up is never announced. It has at most `concurrency` going.
        while len(self._waiting) > 2 * self._limits.concurrency:
            self._waiting.pop(0).turns.put_nowait(None)
        return answer

    async def close(self) -> None:
        await stop(*self._tasks)

    def _take(self, earlier: Sequence[Message], connection: object) -> _Talk | None:
        """Each case has a connection of its own, but replaces one that has been idle; and it masks some answers."""
        alike = [talk for talk in self._waiting if _asked(talk.said) == _asked(earlier)]
        talk = max(alike, key=lambda talk: (talk.connection is connection, talk.said == list(earlier)), default=None)
        if talk:
            self._waiting.remove(talk)
        return talk

    def _begin(self, earlier: Sequence[Message], connection: object) -> _Talk:
        talk = _Talk(list(earlier), connection)
        task = asyncio.create_task(self._hold(talk))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return talk

    async def _hold(self, talk: _Talk) -> None:
        name = str(uuid.uuid4())
        trial = TrialContext(name, self._limits.answer_seconds, {}, self._workspaces / name, sandbox=self._sandbox)
        turn = await talk.turns.get()
        try:
            async with self._target.converse(trial) as conversation:
                while turn:
                    message, answered = turn
                    answer = await conversation.send(message, tuple(talk.said))
                    talk.said.append(Message(role="user", content=message))
                    talk.said.append(Message(role="assistant", content=as_text(answer.output)))
                    answered.set_result(answer)
                    turn = await talk.turns.get()
        except Exception as error:
            ours = NotTheAgentsFault(f"Housecall failed while calling the agent: {type(error).__name__}: {error}")
            if turn:
                turn[1].set_exception(error if isinstance(error, TargetFailure) else ours)
        finally:
            if turn:
                turn[1].cancel()
        with suppress(OSError):
            await asyncio.to_thread(remove_tree, trial.folder)


def _asked(messages: Sequence[Message]) -> list[str]:
    return [message.content for message in messages if message.role == "user"]
