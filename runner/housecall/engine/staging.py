"""Hold one trial's conversation in its surroundings: a workspace in a sandbox, a world, both or neither."""

import asyncio
import hashlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from housecall.engine.checking import Checking
from housecall.engine.conversation import Breakdown, Conversed, converse
from housecall.engine.drivers import Refinement, Stepwise, driver_for
from housecall.engine.inspection import Inspection
from housecall.engine.setting import Setting
from housecall.home import private_folder
from housecall.paths import contained
from housecall.protocol.cases import Case
from housecall.protocol.grading import rounds_of
from housecall.protocol.limits import KIB
from housecall.protocol.results import Exchange, WorkspaceRecord
from housecall.protocol.world_record import WorldRecord
from housecall.targets.base import Target, TrialContext
from housecall.workspaces.changes import Snapshot, diff, snapshot
from housecall.workspaces.files import fill
from housecall.workspaces.workspace import Workspace

WORKSPACE = "workspace"

_MAX_LOG_CHARS = 256 * KIB


def checking_of(setting: Setting, case: Case, folder: Path) -> Checking:
    """`folder` is the trial's own, and has no workspace if the answers are another run's."""
    rig, workspace = setting.rig, None
    if setting.sandbox and (folder / WORKSPACE).is_dir():
        scratch = private_folder(folder / "scratch")
        workspace = Workspace(folder / WORKSPACE, scratch, setting.sandbox, rig.site.env, rig.suite_dir)
    return Checking(rig, setting.spec, case, workspace, setting.world)


async def hold(setting: Setting, target: Target, case: Case, trial: TrialContext) -> Conversed:
    if setting.stage is None:
        return await _hold(setting, target, case, trial, None)
    from housecall.engine.worldly import InWorld

    with setting.stage.fresh() as world:
        conversed = await _hold(setting, InWorld(target, world), case, trial, world.record)
    return conversed.model_copy(update={"world": world.record()})


async def _hold(
    setting: Setting, target: Target, case: Case, trial: TrialContext, world: Callable[[], WorldRecord] | None
) -> Conversed:
    driver = driver_for(setting.spec, case, setting.rig.site.models)
    if setting.sandbox is None and not (world and case.turns):
        return await converse(driver, target, trial, case.history)
    before: Snapshot = {}
    if setting.sandbox:
        try:
            before = await asyncio.to_thread(_fill, case, setting.rig.suite_dir, trial.folder)
        except (OSError, ValueError) as error:
            why = f"The trial's files could not be prepared, so the agent was not called: {error}"
            return Conversed(breakdown=Breakdown(outcome="unscored", message=why))
        skill = setting.rig.suite_dir if setting.spec.skill else None
        files = {file.name: trial.folder / file.name for file in case.files}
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


def _fill(case: Case, suite_dir: Path, folder: Path) -> Snapshot:
    private_folder(folder.parent)
    fill(folder, {}, {file.name: contained(suite_dir, file.path) for file in case.files})
    for file in case.files:
        # The copy is what the agent gets, so it is the copy that is checked.
        with (folder / file.name).open("rb") as copy:
            if hashlib.file_digest(copy, "sha256").hexdigest() != file.sha256:
                raise ValueError(f"{file.path} has changed since the suite was loaded")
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
