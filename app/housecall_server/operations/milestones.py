"""What this process did to runs, for its log and its metrics. Call these only once the transaction has committed."""

import logging
import threading
from collections import Counter

log = logging.getLogger(__name__)

_endings = Counter[str]()
_counting = threading.Lock()


def run_moved(run_id: str, status: str, attempt: int) -> None:
    log.info("Run %s is %s.", run_id, status, extra={"fields": {"run_id": run_id, "attempt": attempt}})


def lease_ended(run_id: str, attempt: int, runner_id: str, ending: str) -> None:
    """The reason is left to the run's attempts: a runner words it, and may quote an agent."""
    with _counting:
        _endings[ending] += 1
    fields = {"run_id": run_id, "attempt": attempt, "runner_id": runner_id, "ending": ending}
    log.info("The lease on run %s has ended: %s.", run_id, ending, extra={"fields": fields})


def leases_ended(ending: str) -> int:
    return _endings[ending]
