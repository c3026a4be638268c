"""What is wrong with a file, said as `path:line: cause and what to do`."""

from collections.abc import Iterable
from pathlib import Path

from housecall.errors import UsageError
from housecall.protocol.text import clip, printable
from housecall.suites.tables.table import quote

__all__ = ["MAX_PROBLEMS", "SuiteError", "at", "first_few", "one_line", "quote"]

# More than a screenful hides the first fault, which is often the cause of the rest.
MAX_PROBLEMS = 20
_MAX_PROBLEM_CHARS = 1000


class SuiteError(UsageError):
    """One line for each different problem. They are drawn only up to the cap, so pass them lazily."""

    def __init__(self, problems: str | Iterable[str]) -> None:
        self.problems = first_few([problems] if isinstance(problems, str) else problems)
        super().__init__("\n".join(self.problems))


def first_few(problems: Iterable[str]) -> list[str]:
    """The different problems up to the cap, each as one harmless line."""
    lines: list[str] = []
    for problem in problems:
        if (line := one_line(problem)) in lines:
            continue
        if len(lines) == MAX_PROBLEMS:
            return [*lines, f"There are more. Fix these {MAX_PROBLEMS} and try again."]
        lines.append(line)
    return lines


def one_line(message: str) -> str:
    return printable(clip(message, _MAX_PROBLEM_CHARS)).replace("\n", "\\n")


def at(path: Path, line: int, message: str) -> str:
    return f"{path}:{line}: {message}"
