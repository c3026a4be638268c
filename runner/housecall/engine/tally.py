"""What a run's results so far say about the run itself."""

from housecall.protocol.agent_target import AgentTarget
from housecall.protocol.checks import ToolCalledCheck
from housecall.protocol.results import TrialResult
from housecall.protocol.suite import RunSpec

_HOLLOW = (
    "integrity_check_failed: the agent answered, but no trial used a token, so no model did this work. "
    "Check that the target names the real program, and read a trial's log."
)
_NO_TOOL_CALLS = (
    "no answer reported a tool call, so the checks that forbid one passed by default. "
    'If the agent has tools, return "events", or set the target\'s "events_path".'
)


class Tally:
    def __init__(self, spec: RunSpec) -> None:
        self._spec = spec
        self._is_live = isinstance(spec.target, AgentTarget)
        self._answered = self._called_a_tool = self._hollow = self._used_tokens = False
        self.not_passed: set[str] = set()

    def add(self, result: TrialResult) -> None:
        if self._spec.fail_fast and result.outcome in ("fail", "error"):
            self.not_passed.add(result.case_id)
        self.hear(result)
        if self._is_live and result.checks and not result.cached:
            self._hollow |= self.is_hollow(result)
            self._used_tokens |= not self.is_hollow(result)

    def hear(self, result: TrialResult) -> None:
        """Take note of its transcript, which `add` is not given if content is withheld."""
        if result.transcript:
            self._answered = True
            self._called_a_tool |= any(turn.tool_calls for turn in result.transcript)

    def is_hollow(self, result: TrialResult) -> bool:
        """Whether a coding agent gave this result without using a token."""
        usage = result.target_usage
        return self._is_live and bool(result.checks) and not (usage and usage.input_tokens + usage.output_tokens)

    @property
    def failure(self) -> str | None:
        return _HOLLOW if self._hollow and not self._used_tokens else None

    @property
    def warning(self) -> str | None:
        if not self._answered or self._called_a_tool or self._spec.world or self._is_live:
            return None
        checks = (check for check in self._spec.written_checks() if isinstance(check, ToolCalledCheck))
        return _NO_TOOL_CALLS if any(check.passes_without_calls for check in checks) else None
