"""Journal a conversation between its turns, with a copy of its folder, so that a crash costs only one turn."""

import os
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from housecall.engine.conversation.turns import Checkpoint, ConversationResult
from housecall.evidence.workspaces.files import TooLarge, copy_workspace
from housecall.protocol.results.trials import Exchange, Usage
from housecall.system.files import private_folder, remove_tree
from housecall.system.waiting import off_loop
from housecall.targets.base import TrialContext


@dataclass(slots=True)
class Checkpoints:
    """Saves one trial's checkpoints. It resumes from `earlier`, and copies the trial's folder under `copies`.

    Each function in `parts` adds its own state to a new checkpoint, such as that of a world.
    """

    trial: TrialContext
    earlier: Checkpoint | None
    journal: Callable[[Checkpoint], None]
    copies: Path | None  # None for a trial that has no folder, or is never resumed
    parts: list[Callable[[Checkpoint], Awaitable[None]]] = field(default_factory=list)
    round: Callable[[], int] = lambda: 1  # which choosing the next input may have raised
    _last: Checkpoint | None = None

    async def save(self, transcript: list[Exchange], driver_usage: Usage | None, next_input: Any) -> None:
        """Called after each answer, and again with `next_input` if a model was paid to choose it."""
        last, memory, turns = self._last or self.earlier, self.trial.memory, len(transcript)
        if last is None or len(last.so_far.transcript) != turns:
            last = Checkpoint(
                conversation_id=self.trial.conversation_id, so_far=ConversationResult(transcript=transcript)
            )
            last.state, last.in_agent = memory.state, memory.in_agent
            for part in self.parts if turns else ():
                await part(last)
            if self.copies and turns and last.state is not None and self.trial.folder.parent.exists():
                last.has_folder = await off_loop(partial(self._copy, self.copies / str(turns)))
                last.state = last.state if last.has_folder else None
        last.so_far.driver_usage, last.next_input, self._last = driver_usage, next_input, last
        last.round = self.round()
        self.journal(last)
        if self.copies and last.has_folder:
            await off_loop(partial(remove_tree, self.copies / str(turns - 1)))

    def _copy(self, copy: Path) -> bool:
        """Copy the trial's folder, since a crash may leave the next turn's changes half done."""
        folder = self.trial.folder.parent
        secret = [os.path.relpath(file, folder.resolve()) for file in self.trial.memory.secret_files]
        try:
            remove_tree(copy)
            private_folder(copy.parent)
            copy_workspace(folder, copy, secret)
        except (TooLarge, OSError):
            remove_tree(copy)
            return False
        return True

    def restore_folder(self) -> None:
        """Raises OSError."""
        if self.copies and self.earlier and self.earlier.has_folder:
            folder = self.trial.folder.parent
            remove_tree(folder)
            private_folder(folder.parent)
            copy_workspace(self.copies / str(len(self.earlier.so_far.transcript)), folder)


def can_resume(checkpoint: Checkpoint, copies: Path) -> bool:
    turns = len(checkpoint.so_far.transcript)
    return not turns or (checkpoint.state is not None and (not checkpoint.has_folder or (copies / str(turns)).is_dir()))
