"""A benchmark task is a case with a held-out check. These are its defaults, and the leaks that would spoil it."""

import hashlib
from collections.abc import Iterator, Sequence

from housecall.protocol.cases import Case
from housecall.protocol.checks import AnyCheck, JudgeCheck
from housecall.protocol.text import as_text
from housecall.protocol.workspace_checks import RunningCheck

ROUNDS = 3
PASS_SCORE = 0.6
HELD_OUT_WEIGHT = 0.7
JUDGE_WEIGHT = 0.3

# Shorter texts, such as an empty __init__.py, stand in many files by chance.
LEAST_LEAK_CHARS = 12


def is_held_out(check: AnyCheck) -> bool:
    return isinstance(check, RunningCheck) and check.held_out


def is_advisory(check: AnyCheck) -> bool:
    return isinstance(check, RunningCheck) and check.advisory


def task_weights(checks: Sequence[AnyCheck]) -> list[float]:
    """Unless it has a weight of its own, a visible check only steers the agent, since it can be satisfied by rote."""
    held_out = sum(map(is_held_out, checks))
    judged = sum(isinstance(check, JudgeCheck) for check in checks)

    def weight(check: AnyCheck) -> float:
        if "weight" in check.model_fields_set:
            return check.weight
        if is_held_out(check):
            return HELD_OUT_WEIGHT / held_out
        return JUDGE_WEIGHT / judged if isinstance(check, JudgeCheck) else 0

    return list(map(weight, checks))


def leaks(case: Case, checks: Sequence[AnyCheck]) -> Iterator[tuple[str, str]]:
    """Each held-out file whose text the agent would be given, and the case's key that gives it."""
    running = [check for check in checks if isinstance(check, RunningCheck)]
    hidden = [(name, text) for check in running if check.held_out for name, text in check.files.items()]
    hidden = [(name, text) for name, text in hidden if len(text.strip()) >= LEAST_LEAK_CHARS]
    if not hidden:
        return
    given = {
        "turns" if case.turns else "input": [_flat(each) for each in case.inputs if each is not None],
        "history": [message.content for message in case.history],
        "setup": list(case.setup.values()),
    }
    hashes = {file.sha256 for file in case.files if not file.evaluator_only}
    for name, text in hidden:
        yield from ((name, key) for key, texts in given.items() if any(_holds(each, text) for each in texts))
        if hashlib.sha256(text.encode(errors="replace")).hexdigest() in hashes:
            yield name, "files"
    # The two kinds of test may share a helper, but something has to be held out.
    visible = [text for check in running if not check.held_out for text in check.files.values()]
    if all(any(_holds(each, text) for each in visible) for _, text in hidden):
        yield hidden[0][0], "checks"


def _flat(value: object) -> str:
    if isinstance(value, dict | list):
        return "\n".join(map(_flat, value.values() if isinstance(value, dict) else value))
    return as_text(value)


def _holds(text: str, part: str) -> bool:
    """Indentation and line ends differ between a file and a copy of it in YAML."""
    return " ".join(part.split()) in " ".join(text.split())
