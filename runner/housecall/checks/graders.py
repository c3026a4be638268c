"""Which function grades each type of check. A run imports only those that it uses."""

from collections.abc import Awaitable, Callable
from functools import cache
from importlib import import_module

from housecall.checks.base import Grade, Ungraded

Grader = Callable[..., Awaitable[Grade | Ungraded]]


@cache
def grader_of(check_type: str) -> Grader:
    """It is `grade` in the module that is named for the type."""
    module = "files" if check_type.startswith("file_") else check_type
    grade: Grader = import_module(f"housecall.checks.{module}").grade
    return grade
