"""Why a run can end without a verdict."""

from dataclasses import dataclass
from typing import ClassVar


@dataclass(frozen=True)
class RunFailure:
    """The run cannot be finished. `reason` may quote the agent, but `code` is always safe to store."""

    code: ClassVar[str] = ""
    reason: str

    def __str__(self) -> str:
        return f"{self.code}: {self.reason}" if self.code else self.reason


class AgentNotReached(RunFailure):
    """No call got through to the agent."""

    code = "cases_did_not_reach_the_agent"


class TraceMissing(RunFailure):
    """The suite requires a trace, and the agent did not export a complete one."""

    code = "trace_required"


class Unfinished(Exception):
    """The runner was asked to stop, and has stored the trials that were in flight."""


class CasesNotStored(Exception):
    """A rescore would have to generate new cases, which would have no stored answers."""
