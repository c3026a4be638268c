"""The ways in which a model call fails, told apart by what the caller should do next."""

from enum import Enum, auto

from housecall.providers.routes import Route


class Cause(Enum):
    UNREACHABLE = auto()  # no connection, and this provider has never answered us
    KEY = auto()
    QUOTA = auto()  # no credit, a spend limit, or a wait of hours
    NO_SUCH_MODEL = auto()
    SETTING = auto()  # a setting that the suite gave was refused
    OUTAGE = auto()
    TIMEOUT = auto()
    PROMPT_TOO_LONG = auto()
    REPLY_TOO_LARGE = auto()
    FILTERED = auto()
    BUDGET = auto()  # the call was not made, since it might have passed the run's cap
    REJECTED = auto()  # this request, for a reason that we do not know


_FATAL = {Cause.UNREACHABLE, Cause.KEY, Cause.QUOTA, Cause.NO_SUCH_MODEL, Cause.SETTING}


class ModelFailure(Exception):
    """A call gave no reply. The message says what happened and what to do, and never holds the key."""

    def __init__(self, cause: Cause, message: str) -> None:
        super().__init__(message)
        self.cause = cause

    @property
    def fatal(self) -> bool:
        """Whether every later call to this model would fail alike."""
        return self.cause in _FATAL


class WrongDialect(Exception):
    """The server refused a choice of ours, not of the suite's. The same chat may succeed by `route`."""

    def __init__(self, route: Route) -> None:
        super().__init__(route.model_id)
        self.route = route
