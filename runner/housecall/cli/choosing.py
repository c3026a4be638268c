"""Choose the agent that a command means: by `--target`, or by asking the person at the terminal."""

import sys
from collections.abc import Callable, Sequence

from housecall.cli.output.console import at_a_terminal, say
from housecall.errors import UsageError
from housecall.protocol.base import Spec
from housecall.protocol.suite.targets import AnyTarget, TargetSpec
from housecall.protocol.text import well_formed
from housecall.suites.validation import validate
from housecall.system.signals import interruptible


def asker(*, headless: bool) -> Callable[[Sequence[str]], int] | None:
    """None where nobody could see the question, or answer it."""
    return _ask if not headless and at_a_terminal() else None


def _ask(options: Sequence[str]) -> int:
    say("There are several agents:")
    numbers = [str(number) for number in range(1, len(options) + 1)]
    for number, option in zip(numbers, options, strict=True):
        say(f"  {number}. {option}")
    with interruptible():
        while True:
            print(f"Which one? Type 1 to {len(options)}: ", end="", file=sys.stderr, flush=True)
            if not (line := sys.stdin.buffer.readline().decode(errors="replace")):
                raise UsageError("\nNo agent was chosen. Name one with --target.")
            if line.strip() in numbers:
                return numbers.index(line.strip())


class _Given(Spec):
    target: TargetSpec


def read_target(text: str) -> AnyTarget:
    """Raises SuiteError, in the words that `run --target` would use."""
    return validate(_Given, {"target": well_formed(text)}, lambda where, message: f"--target: {message}").target
