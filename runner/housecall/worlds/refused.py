"""How a world says no to a call."""

from housecall.protocol.world_record import Refusal


class Refused(Exception):
    """The message is for the agent, which may try again."""

    def __init__(self, kind: Refusal, message: str) -> None:
        super().__init__(message)
        self.kind: Refusal = kind
