"""Run one trial's conversation, resuming from a checkpoint if there is one."""

import asyncio
import uuid
from collections.abc import Callable
from functools import partial
from pathlib import Path

from housecall.engine.context import RunContext
from housecall.engine.conversation.checkpoints import Checkpoints, can_resume
from housecall.engine.conversation.environment import run_conversation
from housecall.engine.conversation.tracing import run_traced_conversation
from housecall.engine.conversation.turns import Checkpoint, ConversationResult
from housecall.engine.journal import CHECKPOINTS, TRIALS, WORKSPACE, Journal, Key, trial_folder
from housecall.engine.progress import ProgressTracker
from housecall.protocol.suite.cases import Case
from housecall.protocol.text import clip
from housecall.system.files import remove_tree
from housecall.system.providers.rate_limits import PATIENCE_SECONDS
from housecall.targets.base import Target, TargetState, TrialContext

_STARTED_AGAIN = (
    "An interrupted conversation was started again from its first turn, since the agent keeps it in a session or a "
    "process that may not have outlived the interruption."
)


class ConversationRunner:
    def __init__(
        self,
        context: RunContext,
        journal: Journal,
        tracker: ProgressTracker,
        warn: Callable[[str], None],
    ) -> None:
        self._context = context
        self._journal = journal
        self._tracker = tracker
        self._workspaces = workspaces = context.folder / TRIALS
        self._copies = context.folder / CHECKPOINTS
        self._unused = workspaces / "none" / WORKSPACE  # for trials that have no folder
        self._has_leftovers = workspaces.exists()  # from an earlier attempt
        self._warn = warn
        self._has_warned = False

    async def ask(self, target: Target, case: Case, repeat: int, earlier: Checkpoint | None) -> ConversationResult:
        key = case.id, repeat
        if earlier and can_resume(earlier, trial_folder(self._copies, key)):
            conversation = await self._converse(target, case, key, earlier)
            if not (conversation.breakdown and conversation.breakdown.lost_session):
                return conversation
            self._has_leftovers = True
        conversation = await self._converse(target, case, key, None)
        if earlier and conversation.reached_the_agent and not self._has_warned:
            self._has_warned = True
            self._warn(_STARTED_AGAIN)
        return conversation

    async def _converse(self, target: Target, case: Case, key: Key, earlier: Checkpoint | None) -> ConversationResult:
        context, spec, redact = self._context, self._context.spec, self._context.project.redact
        workspace = await self._fresh_workspace(key) if context.has_folders else self._unused
        with self._tracker.trial(*key, "answering") as doing:

            def on_step(label: str) -> None:
                if spec.store_content:
                    doing.label = f"{case.id}: {clip(redact(clip(label, 1000)), 150)}"

            fresh = uuid.uuid4()
            trial = TrialContext(
                earlier.conversation_id if earlier else str(fresh),
                spec.timeout,
                case.metadata,
                workspace,
                on_step,
                config=spec.config,
                trace_id=fresh.hex,
                on_secret=redact.add,
                rate_limit_seconds=PATIENCE_SECONDS,
                memory=TargetState(earlier.state, earlier.in_agent) if earlier else TargetState(),
            )
            copies = self._copies / workspace.parent.name if context.has_folders and not spec.side_effects else None
            checkpoints = Checkpoints(trial, earlier, partial(self._journal.between_turns, key), copies)
            return await (run_traced_conversation if spec.trace else run_conversation)(
                context, target, case, trial, checkpoints
            )

    async def _fresh_workspace(self, key: Key) -> Path:
        folder = trial_folder(self._workspaces, key)
        if self._has_leftovers and folder.exists():
            await asyncio.to_thread(remove_tree, folder)
        return folder / WORKSPACE
