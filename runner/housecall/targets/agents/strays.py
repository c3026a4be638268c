"""End what an unconfined agent left running. Its shell tool detaches each command, so no ancestry leads to them."""

from contextlib import suppress
from pathlib import Path

import psutil

# Each round finds those born during the last. Too few, and a forker survives; too many, and a stuck one delays us.
_ROUNDS = 20


def end_strays(home: Path) -> None:
    """Kill every process that inherited this HOME, which only one trial's agent was given."""
    for _ in range(_ROUNDS):
        found = False
        for pid in psutil.pids():
            with suppress(psutil.Error, OSError):
                if (process := psutil.Process(pid)).environ().get("HOME") == str(home):
                    process.kill()
                    found = True
        if not found:
            return
