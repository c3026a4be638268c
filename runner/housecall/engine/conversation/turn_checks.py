"""Check a workspace or a world between turns, since the next turn changes it."""

import asyncio
from collections.abc import Callable, Sequence
from pathlib import Path

from housecall.engine.check_runner import CheckRunner
from housecall.engine.conversation.drivers import Feedback
from housecall.engine.conversation.turns import ConversationResult
from housecall.evidence.workspaces.changes import Snapshot, snapshot
from housecall.evidence.workspaces.generated import FilesRefused, list_generated
from housecall.protocol.results.trials import CheckResult, Exchange
from housecall.protocol.results.worlds import WorldRecord
from housecall.protocol.suite.grading import AppliedCheck


class TurnChecks:
    """Runs the checks between turns. It has only the visible ones, so nothing held out can reach the agent.

    `before` is the snapshot that the agent's changes are compared with: the start, plus the files that checks wrote.
    """

    def __init__(
        self,
        checker: CheckRunner,
        before: Snapshot,
        world: Callable[[], WorldRecord] | None,
        of_turns: dict[int, CheckResult],
    ) -> None:
        """`of_turns` has the checks that ran before an interruption."""
        self._checker = checker
        self._world = world
        self._visible = {
            index: applied
            for index, applied in enumerate(checker.applied)
            if not (applied.check.is_held_out or applied.check.needs_judge)
        }
        self._of_turns = dict(of_turns)
        self._of_round: dict[int, CheckResult] = {}
        self._reviewed = 0
        self.before = before
        self.stopped = False

    def results(self, turns: int) -> dict[int, CheckResult]:
        """By index among the trial's checks. A review's results count only if no turn has followed it."""
        return self._of_turns | (self._of_round if self._reviewed == turns else {})

    async def turn_passed(self, transcript: Sequence[Exchange]) -> bool:
        due = {index: applied for index, applied in self._visible.items() if applied.turn == len(transcript) - 1}
        self._of_turns |= (results := await self._run(due, transcript))
        self.stopped = any(result.passed is False and not result.advisory for result in results.values())
        return not self.stopped

    async def review(self, transcript: Sequence[Exchange]) -> list[Feedback]:
        due = {
            index: applied
            for index, applied in self._visible.items()
            if applied.turn is None and applied.check.needs_workspace
        }
        self._of_round, self._reviewed = await self._run(due, transcript), len(transcript)
        failed = (result for result in self._of_round.values() if result.passed is False)
        return [Feedback(result.name, result.reason, result.advisory) for result in failed]

    async def _run(self, due: dict[int, AppliedCheck], transcript: Sequence[Exchange]) -> dict[int, CheckResult]:
        so_far = ConversationResult(transcript=list(transcript), world=self._world() if self._world else None)
        files = await asyncio.to_thread(self._generated) if due else {}
        results = {index: await self._checker.run(applied, so_far, files) for index, applied in due.items()}
        written = {name for check, *_ in due.values() for name in check.written_files}
        if written and (workspace := self._checker.workspace):
            now = await asyncio.to_thread(snapshot, workspace.folder)
            self.before = {**self.before, **{name: now[name] for name in written if name in now}}
        return results

    def _generated(self) -> dict[str, Path]:
        try:
            return list_generated(self._checker.output)
        except FilesRefused:  # which makes the trial an error, unless the agent mends it
            return {}
