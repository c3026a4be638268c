"""Hold one trial's conversation in its surroundings: a workspace in a sandbox, a world, both or neither."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Literal

from housecall.engine.checking import Checking
from housecall.engine.conversation.checkpoints import Checkpoints
from housecall.engine.conversation.drivers import Refinement, Stepwise, driver_for
from housecall.engine.conversation.turn_checks import Inspection
from housecall.engine.conversation.turns import Breakdown, Checkpoint, Conversed, converse
from housecall.engine.journal import SEALED, WORKSPACE, mark_answered
from housecall.engine.setting import Setting
from housecall.evidence.workspaces.changes import Snapshot, changed, diff, snapshot
from housecall.evidence.workspaces.files import Workspace, fill
from housecall.evidence.workspaces.generated import FilesRefused, may_have_files, seal
from housecall.evidence.workspaces.inputs import Inputs
from housecall.protocol.limits import KIB
from housecall.protocol.results.trials import Exchange, WorkspaceRecord
from housecall.protocol.results.worlds import WorldRecord
from housecall.protocol.suite.cases import Case
from housecall.protocol.suite.grading import rounds_of
from housecall.system.files import private_folder
from housecall.system.redaction import Redactor
from housecall.system.waiting import off_loop
from housecall.targets.base import Target, TrialContext

_MAX_LOG_CHARS = 256 * KIB


def checking_of(setting: Setting, case: Case, folder: Path) -> Checking:
    """`folder` is the trial's own, and has no workspace if the answers are another run's."""
    rig, workspace = setting.rig, None
    if setting.sandbox and (folder / WORKSPACE).is_dir():
        scratch = folder / "scratch"
        given = {file.name: setting.inputs.place_of(file) for file in case.files if not file.evaluator_only}
        workspace = Workspace(
            folder / WORKSPACE, scratch, setting.sandbox, rig.site.env, rig.suite_dir, case.setup, given
        )
    return Checking(rig, setting.spec, case, workspace, setting.world, folder, setting.inputs)


async def hold(setting: Setting, target: Target, case: Case, trial: TrialContext, saves: Checkpoints) -> Conversed:
    if case.files_problem:
        return _unprepared(case.files_problem)
    conversed = await (_in_world if setting.stage else _hold)(setting, target, case, trial, saves)
    if setting.has_folders and conversed.reached_the_agent and (folder := trial.folder.parent).exists():
        with suppress(OSError):
            mark_answered(folder)
        if may_have_files(trial.output_folder):
            await off_loop(
                lambda: _take_files(conversed, trial.output_folder, folder / SEALED, setting.rig.site.redact)
            )
    return conversed


def _take_files(conversed: Conversed, output: Path, sealed: Path, redact: Redactor) -> None:
    """A trial that broke down keeps its files too, and its own error."""
    try:
        conversed.files = seal(output, sealed, redact)
    except FilesRefused as refusal:
        conversed.breakdown = conversed.breakdown or _after_the_answer(conversed, "error", str(refusal))
    except OSError as error:
        why = f"The files that the agent generated could not be kept: {error.strerror}. Check that disk."
        conversed.breakdown = conversed.breakdown or _after_the_answer(conversed, "unscored", why)


def _after_the_answer(conversed: Conversed, outcome: Literal["error", "unscored"], message: str) -> Breakdown:
    return Breakdown(outcome=outcome, message=message, input=conversed.transcript[-1].input)


async def _in_world(setting: Setting, target: Target, case: Case, trial: TrialContext, saves: Checkpoints) -> Conversed:
    from housecall.integrations.worlds.target import InWorld

    async def add_world(checkpoint: Checkpoint) -> None:
        checkpoint.so_far.world = world.record()

    assert setting.stage
    saves.parts.append(add_world)
    with setting.stage.fresh() as world:
        if saves.earlier and saves.earlier.so_far.world:
            world.restore(saves.earlier.so_far.world)
        placed = InWorld(target, world, setting.world_in_reach)
        conversed = await _hold(setting, placed, case, trial, saves, world.record)
    return conversed.model_copy(update={"world": world.record()})


async def _hold(
    setting: Setting,
    target: Target,
    case: Case,
    trial: TrialContext,
    saves: Checkpoints,
    world: Callable[[], WorldRecord] | None = None,
) -> Conversed:
    site, earlier = setting.rig.site, saves.earlier
    driver = driver_for(setting.spec, case, site.models, site.redact.for_a_model)
    before: Snapshot = {}
    try:
        if setting.sandbox or (earlier and earlier.has_folder):
            before = await off_loop(partial(_prepare, setting, case, saves))
    except (OSError, ValueError) as error:
        return _unprepared(f"{error}.")
    if setting.sandbox is None and not (world and case.turns):
        return await converse(driver, target, trial, case.history, earlier, saves.save)
    if setting.sandbox:
        skill = setting.rig.suite_dir if setting.spec.skill else None
        names = [*(file.name for file in case.files if not file.evaluator_only), *case.setup]
        files = {name: trial.folder / name for name in names}
        trial = replace(trial, sandbox=setting.sandbox, skill=skill, files=files)
    checking = checking_of(setting, case, trial.folder.parent)
    inspection = Inspection(checking, before, world, earlier.so_far.checked if earlier else {})
    if (rounds := rounds_of(setting.spec, checking.applied)) > 1:
        driver = Refinement(driver, inspection.review, rounds, earlier.round if earlier else 1)

    async def add_inspection(checkpoint: Checkpoint) -> None:
        checkpoint.so_far.checked = inspection.results(len(checkpoint.so_far.transcript))
        checkpoint.round = driver.round if isinstance(driver, Refinement) else 1
        checkpoint.changed = (
            await asyncio.to_thread(changed, inspection.before, trial.folder) if setting.sandbox else []
        )

    saves.parts.append(add_inspection)
    stepwise = Stepwise(driver, inspection.turn_passed)
    conversed = await converse(stepwise, target, trial, case.history, earlier, saves.save)
    conversed.checked, conversed.stopped = inspection.results(len(conversed.transcript)), inspection.stopped
    if setting.sandbox:
        changes = await asyncio.to_thread(diff, inspection.before, trial.folder)
        conversed.workspace = WorkspaceRecord(diff=changes, log=_take_logs(conversed), confined=bool(setting.confined))
    return conversed


def _prepare(setting: Setting, case: Case, saves: Checkpoints) -> Snapshot:
    """Fill the trial's folder, or restore it. Gives what the agent's changes are measured against."""
    folder = saves.trial.folder
    start = _fill(case, setting.inputs, folder) if setting.sandbox else {}
    if not (saves.earlier and saves.earlier.has_folder):
        return start
    saves.restore_folder()
    # A large file is known by its inode, which its copy does not share.
    touched = set(saves.earlier.changed)
    untouched = {name: entry for name, entry in snapshot(folder).items() if name not in touched}
    return untouched | {name: start[name] for name in touched if name in start}


def _unprepared(why: str) -> Conversed:
    message = f"The trial's files could not be prepared, so the agent was not called: {why}"
    return Conversed(breakdown=Breakdown(outcome="unscored", message=message))


def _fill(case: Case, inputs: Inputs, folder: Path) -> Snapshot:
    private_folder(folder.parent)
    if case.files:
        inputs.verify(file for file in case.files if file.evaluator_only)
        inputs.copy([file for file in case.files if not file.evaluator_only], folder)
    fill(folder, case.setup, {})
    return snapshot(folder)


def _take_logs(conversed: Conversed) -> str:
    """One log for the trial, in place of one for each turn."""
    parts: list[Exchange | Breakdown] = [*conversed.transcript, *filter(None, [conversed.breakdown])]
    logs = [part.log for part in parts]
    for part in parts:
        part.log = None
    if len(logs) > 1:
        logs = [f"--- turn {number} ---\n{log}" for number, log in enumerate(logs, 1) if log]
    text = "\n".join(filter(None, logs))
    return text if len(text) <= _MAX_LOG_CHARS else f"[the start is cut]\n{text[-_MAX_LOG_CHARS:]}"
