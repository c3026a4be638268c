"""Hold one trial's conversation and journal it, going on from a checkpoint where there is one."""

import asyncio
import uuid
from collections.abc import Callable
from functools import partial
from pathlib import Path

from housecall.engine.conversation.checkpoints import Checkpoints, can_go_on
from housecall.engine.conversation.tracing import hold_traced
from housecall.engine.conversation.turns import Checkpoint, Conversed
from housecall.engine.conversation.workspace import hold
from housecall.engine.journal import CHECKPOINTS, WORKSPACE, Journal, Key, workspace_of
from housecall.engine.progress import Board
from housecall.engine.setting import Setting
from housecall.protocol.suite.cases import Case
from housecall.protocol.text import clip
from housecall.system.files import remove_tree
from housecall.targets.base import Memory, Target, TrialContext

_STARTED_AGAIN = (
    "An interrupted conversation was started again from its first turn, since the agent keeps it in a session or a "
    "process that may not have outlived the interruption."
)


class Asking:
    def __init__(
        self, setting: Setting, journal: Journal, board: Board, workspaces: Path, warn: Callable[[str], None]
    ) -> None:
        self._setting = setting
        self._journal = journal
        self._board = board
        self._workspaces = workspaces
        self._copies = workspaces.with_name(CHECKPOINTS)
        self._unused = workspaces / "none" / WORKSPACE  # for trials that have no folder
        self._has_leftovers = workspaces.exists()  # from an earlier attempt
        self._warn = warn
        self._has_warned = False

    async def ask(self, target: Target, case: Case, repeat: int, earlier: Checkpoint | None) -> Conversed:
        key = case.id, repeat
        if earlier and can_go_on(earlier, workspace_of(self._copies, key)):
            conversed = await self._hold(target, case, key, earlier)
            if not (conversed.breakdown and conversed.breakdown.lost_session):
                return conversed
            self._has_leftovers = True
        conversed = await self._hold(target, case, key, None)
        if earlier and conversed.reached_the_agent and not self._has_warned:
            self._has_warned = True
            self._warn(_STARTED_AGAIN)
        return conversed

    async def _hold(self, target: Target, case: Case, key: Key, earlier: Checkpoint | None) -> Conversed:
        setting, spec, redact = self._setting, self._setting.spec, self._setting.rig.site.redact
        workspace = await self._fresh_workspace(key) if setting.has_folders else self._unused
        with self._board.trial(*key, "answering") as doing:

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
                memory=Memory(earlier.state, earlier.in_agent) if earlier else Memory(),
            )
            copies = self._copies / workspace.parent.name if setting.has_folders and not spec.side_effects else None
            saves = Checkpoints(trial, earlier, partial(self._journal.between_turns, key), copies)
            return await (hold_traced if spec.trace else hold)(setting, target, case, trial, saves)

    async def _fresh_workspace(self, key: Key) -> Path:
        folder = workspace_of(self._workspaces, key)
        if self._has_leftovers and folder.exists():
            await asyncio.to_thread(remove_tree, folder)
        return folder / WORKSPACE
