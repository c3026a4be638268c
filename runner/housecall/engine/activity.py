"""What a run is doing at this moment."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice

from housecall.protocol.callbacks import Activity, Progress
from housecall.protocol.limits import MAX_ACTIVITY_ENTRIES


@dataclass
class Doing:
    label: str
    state: str
    since: float = field(default_factory=time.monotonic)


class Board:
    def __init__(self, cases: int, repeats: int) -> None:
        self.finished = 0
        self._cases = cases
        self._repeats = repeats
        self._doing: dict[str, Doing] = {}

    @contextmanager
    def trial(self, case_id: str, repeat: int, state: str) -> Iterator[Doing]:
        key = f"{case_id}#{repeat}"
        self._doing[key] = Doing(case_id, state)
        try:
            yield self._doing[key]
        finally:
            del self._doing[key]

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
