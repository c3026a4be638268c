"""What a check is shown, and the two things that it can say."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from housecall.evidence.workspaces.files import Workspace
from housecall.protocol.results.trials import Exchange, Finding, Judgment
from housecall.protocol.results.worlds import WorldRecord
from housecall.protocol.suite.cases import Message
from housecall.protocol.suite.worlds.world import World
from housecall.protocol.text import as_text

HOW_TO_SHOW_CALLS = (
    'To make the calls visible, have every reply list them under "events" (empty if there are none), set "events_path" '
    'or "stream.tool_call" on the target, or add "trace: required" to the suite.'
)


@dataclass(slots=True)
class Evidence:
    """A turn's check sees the transcript up to that turn, and grades that turn; a trial's check grades them all."""

    transcript: Sequence[Exchange]
    one_turn: bool = False
    history: Sequence[Message] = ()
    expected: Any = None
    metadata: Mapping[str, Any] = field(default_factory=dict)
    tags: Sequence[str] = ()
    workspace: Workspace | None = None
    changes: str | None = None  # what the agent changed there, as a diff
    files: Mapping[str, Path] = field(default_factory=dict)  # those that the agent generated, by name
    # Fresh copies of the case's input files, the evaluators' own among them, for a check that can ask for them.
    case_files: Mapping[str, Path] = field(default_factory=dict)
    world: WorldRecord | None = None
    world_spec: World | None = None
    as_in_cell: str | None = None  # `expected` as a workbook shows it
    conceal: Callable[[str], str] = str  # takes the device's secrets out of what a model is shown

    @property
    def graded_turns(self) -> Sequence[Exchange]:
        return self.transcript[-1:] if self.one_turn else self.transcript

    def saw_calls(self, turns: Sequence[Exchange], tool: str | None = None) -> bool:
        """Whether a call in these turns would have been seen: of this tool or, without one, of the agent's tools."""
        in_world = tool is None or (self.world_spec is not None and self.world_spec.has_tool(tool))
        return all(any(in_world or witness != "world" for witness in turn.witnesses) for turn in turns)

    @property
    def output(self) -> Any:
        """The last answer: text, or another JSON value."""
        return self.transcript[-1].output

    @property
    def text(self) -> str:
        return as_text(self.output)


@dataclass(slots=True)
class Grade:
    """`reason` states what was found, so that it reads right under `negate` too. `score` defaults to 1 or 0."""

    passed: bool
    reason: str
    score: float | None = None
    judgment: Judgment | None = None
    findings: Sequence[Finding] = ()
    panel: Sequence[Judgment] = ()
    disagreement: str | None = None


@dataclass(frozen=True)
class Ungraded:
    """We could not tell. `fatal` when every later trial would end the same way, as with a refused key."""

    reason: str
    fatal: bool = False
    judgment: Judgment | None = None
    panel: Sequence[Judgment] = ()
    over_budget: bool = False
    calls_unseen: bool = False  # a judge said so


def not_in_the_world(tool: str) -> Ungraded:
    return Ungraded(f"the agent reported a call of {tool} that the world did not get. Check that it uses the world")


class Check(Protocol):
    async def grade(self, evidence: Evidence) -> Grade | Ungraded:
        """Grade without regard to `negate` or `weight`, which the engine applies."""
