"""Grade a trial: run its checks, cheapest first, and settle its outcome and score."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from housecall.engine.check_runner import CheckRunner, result_of, weight_of
from housecall.engine.conversation.turns import ConversationFailure, ConversationResult
from housecall.engine.failures import RunFailure
from housecall.protocol.checks.base import Ungraded
from housecall.protocol.results.trials import CheckResult, Exchange, Outcome, TrialResult, Usage, total_usage
from housecall.protocol.suite.cases import Case
from housecall.protocol.suite.grading import AppliedCheck, case_hash, pass_score_of

# Weights such as 0.1 and 0.7 do not add up exactly in floats, and a score at pass_score must pass.
_DIGITS = 9

# Stored results have no other sign that their conversation was stopped, and a rescore reads it. Do not reword it.
AFTER_A_FAILED_TURN = "Skipped: an earlier turn had failed."

_WAITS = "The run ended before this answer was graded."
_FILES_GONE = "The files that the agent generated are no longer there to be checked. Run the case again."
_UNENDED = (
    "Only silence ended the answer, so what the checks forbid may have come later. On the target, say that one message "
    'is the whole answer with "stream: {answer: message}", or name the last one, as in "stream: {done: finished}".'
)
_EMPTY = (
    "EmptyAnswer: the agent said nothing, called no tool and made no file, and the checks only forbid things. "
    'If silence is right here, add a check that asks for it: {type: equals, value: ""}.'
)

# Called before a slow check, with the finished checks and the result to store if grading goes no further.
OnWait = Callable[[dict[int, CheckResult], TrialResult], None]


def settle(checks: Sequence[CheckResult], pass_score: float | None) -> tuple[Outcome, float | None]:
    """The trial's outcome and score. A failure outranks an ungraded check, and an ungraded check prevents a pass."""
    checks = [check for check in checks if not check.advisory and (check.weight or pass_score is None)]
    graded = [check for check in checks if check.passed is not None]
    earned = sum(check.weight * (check.score or 0) for check in graded)
    graded_weight = sum(check.weight for check in graded)
    open_weight = sum(check.weight for check in checks if check.passed is None)
    if not graded:
        return "unscored", None
    if pass_score is None:
        failed = not all(check.passed for check in graded)
    else:
        failed = round((earned + open_weight) / (graded_weight + open_weight), _DIGITS) < pass_score
    if not failed and len(graded) < len(checks):
        return "unscored", None
    return "fail" if failed else "pass", round(earned / graded_weight, _DIGITS)


def settle_stopped(checks: Sequence[CheckResult]) -> tuple[Outcome, float]:
    """The outcome and score after a turn has failed. The checks of later turns earn nothing."""
    counted = [check for check in checks if not check.advisory]
    earned = sum(check.weight * (check.score or 0) for check in counted)
    return "fail", round(earned / (sum(check.weight for check in counted) or 1), _DIGITS)


class Graded(NamedTuple):
    result: TrialResult
    fatal: RunFailure | None  # why no later trial could be scored either


async def grade_trial(
    checker: CheckRunner, repeat: int, conversation: ConversationResult, on_wait: OnWait | None = None
) -> Graded:
    def before_slow_check(done: dict[int, CheckResult]) -> None:
        if on_wait:
            so_far = [done.get(at) or result_of(each, Ungraded(_WAITS)) for at, each in enumerate(checker.applied)]
            on_wait(done, _result(checker.case, repeat, conversation, so_far, outcome="unscored", error=_WAITS))

    case, transcript, breakdown = checker.case, conversation.transcript, conversation.breakdown
    checks: list[CheckResult] = []
    outcome: Outcome
    pass_score = pass_score_of(checker.spec, checker.applied)
    files = {file.name: checker.output / file.name for file in conversation.files}
    if files and not breakdown and not all(path.is_file() for path in files.values()):
        breakdown = ConversationFailure(outcome="unscored", message=_FILES_GONE, input=transcript[-1].input)
        conversation = conversation.model_copy(update={"breakdown": breakdown})
    if breakdown:
        outcome, score = breakdown.outcome, None
        error: str | None = breakdown.message
        fatal = error if breakdown.fatal else None
    else:
        checks = await _run_checks(checker, conversation, files, pass_score, before_slow_check)
        if conversation.stopped and _has_failed_turn(checks):
            (outcome, score), pass_score = settle_stopped(checks), None
        else:
            outcome, score = settle(checks, pass_score)
        error = _why_unscored(checks) if outcome == "unscored" else None
        if outcome == "pass" and len(transcript) < len(case.turns):
            outcome, score, error = "unscored", None, _never_held(conversation, case)
        elif outcome == "pass" and _passed_by_silence(checker.applied, conversation):
            outcome, error = "error", _EMPTY
        elif outcome == "pass" and _forbids_what_may_follow(checker.applied, conversation):
            outcome, score, error = "unscored", None, _UNENDED
        fatal = checker.fatal
    result = _result(
        case, repeat, conversation, checks, outcome=outcome, score=score, error=error, pass_score=pass_score
    )
    return Graded(result, RunFailure(fatal) if fatal else None)


def _result(
    case: Case, repeat: int, conversation: ConversationResult, checks: list[CheckResult], **verdict: Any
) -> TrialResult:
    transcript, breakdown = conversation.transcript, conversation.breakdown
    times = [turn.seconds for turn in transcript] + ([breakdown.seconds] if breakdown and breakdown.seconds else [])
    return TrialResult(
        case_id=case.id,
        repeat=repeat,
        input=breakdown.input if breakdown else transcript[-1].input,
        output=None if breakdown else transcript[-1].output,
        expected=case.expected,
        checks=checks,
        tags=case.tags,
        xfail=case.xfail,
        uncertain=breakdown is not None and breakdown.uncertain,
        history=[message.model_dump() for message in case.history],
        transcript=transcript,
        seconds=round(sum(times), 6) if times else None,
        target_usage=_total([*(turn.usage for turn in transcript), breakdown.usage if breakdown else None]),
        judge_usage=_total(check.judgment.usage for check in checks if check.judgment),
        generator_usage=conversation.driver_usage,
        files=conversation.files,
        workspace=conversation.workspace,
        world=conversation.world,
        **verdict,
    )


async def _run_checks(
    checker: CheckRunner,
    conversation: ConversationResult,
    files: Mapping[str, Path],
    pass_score: float | None,
    before_slow_check: Callable[[dict[int, CheckResult]], None],
) -> list[CheckResult]:
    """The results in the order in which the checks were written."""
    results: dict[int, CheckResult] = {}
    if conversation.checked and conversation.checked_as in (None, case_hash(checker.spec, checker.case)):
        # A judge may have joined or left a task, which changes the weights.
        results = {
            index: found.model_copy(update={"weight": weight_of(applied)})
            for index, applied in enumerate(checker.applied)
            if (found := conversation.checked.get(index))
            if conversation.checked_as is None or not applied.check.needs_judge
        }
    held, turns = len(conversation.transcript), len(checker.case.turns)

    def could_stop(applied: AppliedCheck) -> bool:
        return applied.turn is not None and applied.turn < held and not applied.check.needs_judge

    # In a rescore, the check that stopped the conversation may have changed, or gone.
    for index, applied in enumerate(checker.applied):
        if conversation.stopped and index not in results and could_stop(applied):
            results[index] = await checker.run(applied, conversation, files)
    stopped = conversation.stopped and _has_failed_turn(results.values())
    failed = any(result.passed is False and not result.advisory for result in results.values())
    for index, applied in sorted(enumerate(checker.applied), key=lambda entry: entry[1].check.cost):
        if index in results:
            continue
        if stopped:
            results[index] = result_of(applied, Ungraded(AFTER_A_FAILED_TURN), skipped=True)
        elif held < turns and (applied.turn is None or applied.turn >= held):
            results[index] = result_of(applied, Ungraded(_never_held(conversation, checker.case)))
        elif failed and pass_score is None and applied.check.needs_judge:
            results[index] = result_of(applied, Ungraded("Skipped: the trial had already failed."), skipped=True)
        else:
            if applied.check.needs_judge or applied.check.shell_command:
                before_slow_check(results)
            results[index] = result = await checker.run(applied, conversation, files)
            failed |= result.passed is False and not result.advisory
    return [results[index] for index in sorted(results)]


def _never_held(conversation: ConversationResult, case: Case) -> str:
    return (
        f"The conversation stopped after turn {len(conversation.transcript)} of {len(case.turns)}, "
        "so the later turns have no answers to grade. Run the case again."
    )


def _has_failed_turn(checks: Iterable[CheckResult]) -> bool:
    return any(check.turn is not None and check.passed is False and not check.advisory for check in checks)


def _passed_by_silence(applied: Sequence[AppliedCheck], conversation: ConversationResult) -> bool:
    """Whether some turn's answer is empty, and its checks only forbid things."""
    for turn, _ in _only_forbidden(applied, conversation):
        said = turn.output.strip() if isinstance(turn.output, str) else turn.output
        if said in ("", {}, [], None) and not turn.tool_calls:
            return not (conversation.files or (conversation.workspace and conversation.workspace.diff))
    return False


def _forbids_what_may_follow(applied: Sequence[AppliedCheck], conversation: ConversationResult) -> bool:
    """Whether an answer may be incomplete, and its checks only forbid things that could have come later."""
    return any(turn.may_go_on and negates for turn, negates in _only_forbidden(applied, conversation))


def _only_forbidden(
    applied: Sequence[AppliedCheck], conversation: ConversationResult
) -> Iterator[tuple[Exchange, bool]]:
    """Each turn whose checks would all pass an agent that does nothing, and whether one of those checks is negated."""
    last = len(conversation.transcript) - 1
    for number, turn in enumerate(conversation.transcript):
        checks = [each.check for each in applied if each.turn == number or (each.turn is None and number == last)]
        if checks and all(check.passes_on_silence or check.is_advisory for check in checks):
            yield turn, any(check.negate for check in checks)


def _why_unscored(checks: Sequence[CheckResult]) -> str:
    return next(check.reason for check in checks if check.passed is None and not check.advisory)


def _total(usages: Iterable[Usage | None]) -> Usage | None:
    known = list(filter(None, usages))
    return total_usage(*known) if len(known) > 1 else next(iter(known), None)
