"""What the server sends down a runner's stream."""

from typing import Any

from housecall.protocol.base import Envelope

PROTOCOL_VERSION = 1

# Capabilities
SUITE_V1 = "suite_v1"
EXEC_V1 = "exec:v1"
AGENT_EVAL_V1 = "agent_eval_v1"

ENGINE = "housecall"


class Hello(Envelope):
    """The first event of every stream. A runner that hears nothing for three pings reconnects."""

    runner_id: str
    protocol: int = PROTOCOL_VERSION
    server_version: str = ""
    ping_seconds: float = 15


class JobFile(Envelope):
    path: str
    text: str | None = None
    sha256: str | None = None
    size: int | None = None


class EvalJob(Envelope):
    """A leased run. `spec` is a RunSpec, left raw so that a runner can refuse one that it does not understand."""

    id: str
    suite: str
    run: str
    attempt: int
    lease_token: str
    lease_seconds: float
    engine: str = ENGINE
    spec: dict[str, Any]
    files: list[JobFile] = []
    env: dict[str, str] = {}
    # By variable, why a key that the team has saved is not in `env`.
    env_problems: dict[str, str] = {}
    # The offered target that an assert-ai spec is for, since that spec has no place for it.
    target: str | None = None
    # A user's id, or null for work that was submitted with a team's key.
    submitted_by: str | None = None


class Cancel(Envelope):
    """This attempt at the run is over: it was cancelled, passed its deadline or lost its lease."""

    id: str
    attempt: int | None = None
    reason: str = ""


class Frame(Envelope):
    """One stream event, as the long poll carries it."""

    event: str
    data: dict[str, Any]


class PollRequest(Envelope):
    wait: float = 20


class PollReply(Envelope):
    events: list[Frame]
