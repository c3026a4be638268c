"""Stands in for the agent in a run that only grades stored answers."""

from contextlib import AbstractAsyncContextManager

from housecall.targets.base import Conversation, NotTheAgentsFault, TrialContext


class AbsentAgent:
    def converse(self, trial: TrialContext) -> AbstractAsyncContextManager[Conversation]:
        raise NotTheAgentsFault("No answer is stored for this trial, and rescoring never calls the agent.")
