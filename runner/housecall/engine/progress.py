"""What a run is doing at this moment."""

import time
from itertools import islice
from typing import Self

from housecall.protocol.limits import MAX_ACTIVITY_ENTRIES
from housecall.protocol.wire.callbacks import Activity, Progress


class Doing:
    """A trial that is on the board for the length of a `with` block."""

    def __init__(self, board: dict[str, "Doing"], key: str, label: str, state: str) -> None:
        self._board, self._key = board, key
        self.label = label
        self.state = state
        self.since = time.monotonic()

    def __enter__(self) -> Self:
        self._board[self._key] = self
        return self

    def __exit__(self, *exception: object) -> None:
        del self._board[self._key]


class Board:
    def __init__(self, cases: int, repeats: int) -> None:
        self.finished = 0
        self._cases = cases
        self._repeats = repeats
        self._doing: dict[str, Doing] = {}

    def trial(self, case_id: str, repeat: int, state: str) -> Doing:
        return Doing(self._doing, f"{case_id}#{repeat}", case_id, state)

    def progress(self) -> Progress:
        """The stage is `judge` once the agent has nothing more to answer; the activity is the oldest trials."""
        answered = self.finished + sum(doing.state == "judging" for doing in self._doing.values())
        now = time.monotonic()
        return Progress(
            stage="judge" if answered >= self._cases * self._repeats else "inference",
            cases_done=self.finished // self._repeats,
            cases_total=self._cases,
            activity=[
                Activity(id=key, label=doing.label, state=doing.state, elapsed_ms=int((now - doing.since) * 1000))
                for key, doing in islice(self._doing.items(), MAX_ACTIVITY_ENTRIES)
            ],
        )
