"""What a runner tells the person who started it."""

from typing import Protocol

from housecall.protocol.results import Outcome


class Observer(Protocol):
    def began(self, title: str, trials: int, done: int) -> None:
        """An attempt begins, with `done` of its trials already stored."""

    def finished(self, case_id: str, outcome: Outcome) -> None: ...

    def ended(self) -> None: ...

    def say(self, message: str) -> None:
        """Something is not as it should be."""

    def note(self, message: str) -> None: ...
