"""Put into a run's journal the answers that another attempt, or the run that it retries, has paid for."""

from collections.abc import Container, Iterable
from pathlib import Path

from housecall.engine.conversation.turns import Conversed
from housecall.engine.journal import CHECKPOINTS, JOURNAL, TRIALS, Entry, Journal, Key, read_journal, workspace_of
from housecall.engine.privacy import Encoded
from housecall.evidence.workspaces.files import TooLarge, copy_workspace
from housecall.protocol.results.trials import CheckResult, TrialResult
from housecall.protocol.text import dump_json
from housecall.system.files import private_folder, remove_tree
from housecall.system.redaction import MASK

ALTERED = "The stored answer is masked or cut, so it cannot be graded again. Run the case again."
_ELSEWHERE = (
    "The answer cannot be graded here: the server's copy is masked, cut, withheld or without its folder. "
    "Retry {run} on the device that got the answer, or run the case again."
)


def is_altered(result: TrialResult) -> bool:
    """Whether what the checks read may differ from what the agent gave."""
    answers = [(turn.output, turn.tool_calls, turn.context) for turn in result.transcript]
    return result.cut or MASK.encode() in dump_json([answers, result.workspace and result.workspace.diff, result.world])


def take_from_journal(journal: Journal, earlier: Path, folder: Path, done: Container[Key], repeats: int) -> None:
    """From the `earlier` run's folder into this run's. Errors are left, since a retry is for asking those again."""
    furthest: dict[Key, Entry] = {}
    for entry in read_journal(earlier / JOURNAL):
        if entry.key not in done and entry.repeat < repeats:
            # A checkpoint after an answer is of a conversation that began anew.
            so_far = entry if entry.checkpoint else furthest.get(entry.key, entry)
            furthest[entry.key] = so_far.model_copy(update={name: part for name, part in entry if part is not None})
    for key, entry in furthest.items():
        result, conversed = entry.result, entry.conversed
        if result and result.outcome in ("pass", "fail"):
            _copy(key, earlier / TRIALS, folder / TRIALS)
            journal.graded(Encoded.of(result))
        elif conversed and not conversed.breakdown and (result is None or result.lacks_only_its_grade):
            _copy(key, earlier / TRIALS, folder / TRIALS)
            journal.answered(key, conversed.model_copy(update={"checked": _graded(result)}) if result else conversed)
        elif entry.checkpoint and (not conversed or (conversed.breakdown and conversed.breakdown.outcome != "error")):
            _copy(key, earlier / CHECKPOINTS, folder / CHECKPOINTS)
            journal.between_turns(key, entry.checkpoint)


def _copy(key: Key, source: Path, into: Path) -> None:
    """All of a trial's folder or none, before the journal names it: a check could pass on a part.

    Whatever needs a folder that is missing says so.
    """
    if (folder := workspace_of(source, key)).is_dir():
        remove_tree(copy := workspace_of(into, key))
        private_folder(into)
        try:
            copy_workspace(folder, copy)
        except (TooLarge, OSError) as failure:
            remove_tree(copy)
            if isinstance(failure, OSError):
                raise


def take_from_server(journal: Journal, answers: Iterable[TrialResult], done: Container[Key]) -> None:
    """An answer that is not whole there stays unscored. It was paid for, so it is not asked for again."""
    for result in answers:
        if result.key in done:
            continue
        if is_altered(result) or result.files or not result.transcript:
            # That device's journal is found only by a retry of the run that it belongs to.
            why = _ELSEWHERE.format(run=f"run {result.carried_from}" if result.carried_from else "this run")
            journal.graded(Encoded.of(result.model_copy(update={"error": why})))
            continue
        evidence = {name: getattr(result, name) for name in ("transcript", "workspace", "world", "trace")}
        journal.answered(
            result.key, Conversed(checked=_graded(result), driver_usage=result.generator_usage, **evidence)
        )


def _graded(result: TrialResult) -> dict[int, CheckResult]:
    return {at: check for at, check in enumerate(result.checks) if check.passed is not None}
