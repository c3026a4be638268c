"""Starting runs: minting and claiming an eval session, or queueing runs directly."""

from datetime import datetime
from typing import Annotated, Self

from pydantic import ConfigDict, Field, model_validator

from housecall.protocol.base import Envelope, Name
from housecall.protocol.devices import Device, Labels, RunnerIdentity
from housecall.protocol.runs import Run
from housecall.protocol.suite import RunSpec, Suite

MAX_RUNS = 1000


class Work(Envelope):
    """A suite as in its file, or runs that are already expanded."""

    # A misspelt "labels" would otherwise send the run to the wrong runner.
    model_config = ConfigDict(extra="forbid")

    suite: Suite | None = None
    runs: Annotated[list[RunSpec], Field(min_length=1, max_length=MAX_RUNS)] | None = None

    @model_validator(mode="after")
    def _exactly_one(self) -> Self:
        if (self.suite is None) == (self.runs is None):
            raise ValueError('send either "suite" or "runs"')
        return self

    def specs(self) -> list[RunSpec]:
        return self.suite.expand() if self.suite else self.runs or []


class MintRequest(Work):
    pass


class MintedSession(Envelope):
    id: str
    token: str
    expires_at: datetime


class ClaimRequest(Device):
    token: str


class ClaimedRun(Envelope):
    id: str
    suite: str
    run: str


class ClaimProblem(Envelope):
    behavior_id: str
    error: str


class Claim(RunnerIdentity):
    """`runs` are in the order in which they were minted."""

    session_id: str
    runs: list[ClaimedRun]
    problems: list[ClaimProblem] = []


class QueueRequest(Work):
    labels: Labels = {}
    device_id: Name | None = None


class Queued(Envelope):
    session_id: str
    runs: list[Run]
