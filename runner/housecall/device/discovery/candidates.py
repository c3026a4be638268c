"""The routes that a search for an agent finds, and those that it passes over."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from housecall.protocol.secrets import without_tokens
from housecall.protocol.suite.http_target import HttpTarget
from housecall.protocol.wire.devices import Discovery, Probe

# Not named after anything in a document, which could otherwise ask for any of the user's keys.
BEARER = {"Authorization": "Bearer ${AGENT_TOKEN}"}
_MAX_PROBES = 200

# Given a line for each option, returns the index of the one that the user picked.
Ask = Callable[[Sequence[str]], int]


class NotAnAgentRoute(Exception):
    """Why a route cannot be the agent."""


@dataclass(frozen=True)
class Candidate:
    target: HttpTarget
    why: str
    sure: bool = False  # both its name and what it takes say that it is an agent
    streams: bool = False
    answer_known: bool = False
    process: str | None = None
    model: str | None = None  # the first that its server lists
    notes: tuple[str, ...] = ()  # what the user should check

    @property
    def label(self) -> str:
        target = self.target
        facts = [
            None if target.protocol == "housecall" else f"shape: {target.protocol}",
            target.app and f"app: {target.app}",
        ]
        return target.describe() + (
            f" ({listed})" if (listed := ", ".join(filter(None, [*facts, self.process]))) else ""
        )

    def changed(self, *notes: str, **keys: Any) -> Self:
        """With these keys set on the target. Raises ValueError if that is no valid target."""
        target = HttpTarget.model_validate(self.target.as_written() | keys)
        return replace(self, target=target, notes=(*self.notes, *notes))


@dataclass
class Findings:
    candidates: list[Candidate] = field(default_factory=list)
    passed_over: list[Probe] = field(default_factory=list)
    silent: list[str] = field(default_factory=list)  # the addresses among those that did not answer in time

    def pass_over(self, url: str, why: str) -> None:
        self.passed_over.append(Probe(url=without_tokens(url), ok=False, why=why))

    def keep(self, wanted: Callable[[Candidate], bool], why_not: str) -> None:
        """Pass over the candidates that are not wanted, unless that would leave none."""
        if kept := [candidate for candidate in self.candidates if wanted(candidate)]:
            for candidate in self.candidates:
                if not wanted(candidate):
                    self.pass_over(candidate.target.describe(), why_not)
            self.candidates = kept

    def record(self, chosen: Candidate, how: str) -> Discovery:
        url = chosen.target.describe()
        others = [other.target.describe() for other in self.candidates if other.target.url != chosen.target.url]
        probed = [
            Probe(url=url, ok=True, why=chosen.why),
            *(Probe(url=other, ok=False, why="it fits too, and was not chosen") for other in others),
            *self.passed_over,
        ]
        return Discovery(url=url, label=chosen.label, how=how, probed=probed[:_MAX_PROBES])
