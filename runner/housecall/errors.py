"""Errors that end a command. Each message says what happened and what to do next."""

INTERRUPTED = 130  # the exit code after Ctrl-C


class HousecallError(Exception):
    """The command could not reach a verdict."""

    exit_code = 3


class UsageError(HousecallError):
    """Nothing was run: bad usage, a bad suite or token, or a missing key."""

    exit_code = 2
