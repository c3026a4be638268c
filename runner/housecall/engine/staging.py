"""Hold one trial's conversation in its surroundings: a workspace in a sandbox, a world, both or neither."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from housecall.engine.checking import Checking
from housecall.engine.conversation import Breakdown, Conversed, converse
from housecall.engine.drivers import Refinement, Stepwise, driver_for
from housecall.engine.folders import SEALED, WORKSPACE, mark_answered
from housecall.engine.inspection import Inspection
from housecall.engine.setting import Setting
from housecall.home import private_folder
from housecall.protocol.cases import Case
from housecall.protocol.grading import rounds_of
from housecall.protocol.limits import KIB
from housecall.protocol.results import Exchange, WorkspaceRecord
from housecall.protocol.world_record import WorldRecord
from housecall.redaction import Redactor
from housecall.targets.base import Target, TrialContext
from housecall.waiting import off_loop
from housecall.workspaces.changes import Snapshot, diff, snapshot
from housecall.workspaces.files import fill
from housecall.workspaces.generated import FilesRefused, may_have_files, seal
from housecall.workspaces.inputs import Inputs
from housecall.workspaces.workspace import Workspace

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


async def hold(setting: Setting, target: Target, case: Case, trial: TrialContext) -> Conversed:
    if case.files_problem:
        return _unprepared(case.files_problem)
    conversed = await (_in_world if setting.stage else _hold)(setting, target, case, trial)
    if setting.has_folders and conversed.reached_the_agent and (folder := trial.folder.parent).exists():
        with suppress(OSError):
            mark_answered(folder)
        if conversed.transcript and not conversed.breakdown and may_have_files(trial.output_folder):
            await off_loop(
                lambda: _take_files(conversed, trial.output_folder, folder / SEALED, setting.rig.site.redact)
            )
    return conversed


def _take_files(conversed: Conversed, output: Path, sealed: Path, redact: Redactor) -> None:
    last = conversed.transcript[-1].input
    try:
        conversed.files = seal(output, sealed, redact)
    except FilesRefused as refusal:
        conversed.breakdown = Breakdown(outcome="error", message=str(refusal), input=last)
    except OSError as error:
        why = f"The files that the agent generated could not be kept: {error.strerror}. Check that disk."
        conversed.breakdown = Breakdown(outcome="unscored", message=why, input=last)


async def _in_world(setting: Setting, target: Target, case: Case, trial: TrialContext) -> Conversed:
    from housecall.engine.worldly import InWorld

    assert setting.stage
    with setting.stage.fresh() as world:
        conversed = await _hold(setting, InWorld(target, world, setting.world_in_reach), case, trial, world.record)
    return conversed.model_copy(update={"world": world.record()})


async def _hold(
    setting: Setting, target: Target, case: Case, trial: TrialContext, world: Callable[[], WorldRecord] | None = None
) -> Conversed:
    driver = driver_for(setting.spec, case, setting.rig.site.models)
    if setting.sandbox is None and not (world and case.turns):
        return await converse(driver, target, trial, case.history)
    before: Snapshot = {}
    if setting.sandbox:
        try:
            before = await off_loop(partial(_fill, case, setting.inputs, trial.folder))
        except (OSError, ValueError) as error:
            return _unprepared(f"{error}.")
        skill = setting.rig.suite_dir if setting.spec.skill else None
        names = [*(file.name for file in case.files if not file.evaluator_only), *case.setup]
        files = {name: trial.folder / name for name in names}
        trial = replace(trial, sandbox=setting.sandbox, skill=skill, files=files)
    checking = checking_of(setting, case, trial.folder.parent)
    inspection = Inspection(checking, before, world)
    if (rounds := rounds_of(setting.spec, checking.applied)) > 1:
        driver = Refinement(driver, inspection.review, rounds)
    conversed = await converse(Stepwise(driver, inspection.turn_passed), target, trial, case.history)
    conversed.checked, conversed.stopped = inspection.results(len(conversed.transcript)), inspection.stopped
    if setting.sandbox:
        changes = await asyncio.to_thread(diff, inspection.before, trial.folder)
        conversed.workspace = WorkspaceRecord(diff=changes, log=_take_logs(conversed), confined=bool(setting.confined))
    return conversed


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
