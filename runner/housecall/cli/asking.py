"""Ask the person at the terminal which agent they mean."""

import sys
from collections.abc import Callable, Sequence

from housecall.cli.console import at_a_terminal, say
from housecall.errors import UsageError
from housecall.signals import interruptible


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
