"""Run one of a trial's checks, on what the agent has said and done so far."""

import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from housecall.checks.base import Evidence, Grade, Ungraded
from housecall.checks.graders import grader_of
from housecall.engine.conversation.turns import ConversationResult
from housecall.engine.journal import OUTPUT
from housecall.evidence.workspaces.files import Inputs, Workspace
from housecall.protocol.results.trials import CheckResult
from housecall.protocol.suite.cases import Case
from housecall.protocol.suite.checks.kinds import AnyCheck, JudgeCheck, PythonCheck
from housecall.protocol.suite.checks.workspace import RunningCheck, WorkspaceCheck
from housecall.protocol.suite.files import CASE_FILES_VARIABLE, OUTPUT_VARIABLE
from housecall.protocol.suite.grading import AppliedCheck, applied_checks, is_advisory
from housecall.protocol.suite.panels import Panel
from housecall.protocol.suite.spec import RunSpec
from housecall.protocol.suite.worlds.world import World
from housecall.protocol.text import well_formed
from housecall.system.files import private_folder, remove_tree
from housecall.system.project import Project
from housecall.system.waiting import off_loop

_NO_WORKSPACE = "This check needs the workspace, which is not kept after a run. Run the suite again to change it."


class Checking:
    """`folder` is the trial's own. After `run`, `fatal` says why no later trial could be scored either."""

    def __init__(
        self,
        project: Project,
        spec: RunSpec,
        case: Case,
        workspace: Workspace | None,
        world: World | None,
        folder: Path,
        inputs: Inputs,
    ) -> None:
        self._folder = folder
        self._inputs = inputs
        self._project = project
        self._world = world
        self.spec = spec
        self.case = case
        self.workspace = workspace
        self.applied = applied_checks(spec, case, project.python.without_expected)
        self.fatal: str | None = None

    @property
    def output(self) -> Path:
        return self._folder / OUTPUT

    async def run(self, applied: AppliedCheck, so_far: ConversationResult, files: Mapping[str, Path]) -> CheckResult:
        """`files` are those that the agent has generated."""
        evidence = Evidence(
            transcript=so_far.transcript if applied.turn is None else so_far.transcript[: applied.turn + 1],
            one_turn=applied.turn is not None,
            history=self.case.history,
            expected=applied.expected,
            as_in_cell=self.case.as_in_cell if applied.expected is self.case.expected else None,
            metadata=self.case.metadata,
            tags=self.case.tags,
            workspace=self.workspace,
            files=files,
            world=so_far.world,
            world_spec=self._world,
            changes=so_far.workspace.diff if so_far.workspace and applied.turn is None else None,
        )
        try:
            grade = await self._grade(applied.check, evidence)
            result = result_of(applied, grade)
        except Exception as error:
            return result_of(applied, Ungraded(f"The check crashed: {type(error).__name__}: {error}"))
        if isinstance(grade, Ungraded) and grade.fatal:
            self.fatal = grade.reason
        return result

    async def _grade(self, check: AnyCheck, evidence: Evidence) -> Grade | Ungraded:
        """The evaluators' files are in the trial's folder only for as long as a check that wants them runs."""
        if not (self.case.files and _wants_case_files(check)):
            return await _grade_check(self._project, self.spec, check, self._showing(check, evidence, {}))
        folder = Path(tempfile.mkdtemp(prefix="case-files-", dir=private_folder(self._folder)))
        try:
            try:
                copies = await off_loop(lambda: self._inputs.copy(self.case.files, folder))
            except (OSError, ValueError) as error:
                return Ungraded(f"The case's files could not be given to the check: {error}.")
            evidence = self._showing(check, replace(evidence, case_files=copies), {CASE_FILES_VARIABLE: folder})
            return await _grade_check(self._project, self.spec, check, evidence)
        finally:
            await off_loop(lambda: remove_tree(folder))

    def _showing(self, check: AnyCheck, evidence: Evidence, folders: Mapping[str, Path]) -> Evidence:
        """To a command: the output folder, and these, each under its variable."""
        if not (evidence.workspace and isinstance(check, RunningCheck)):
            return evidence
        if not self.output.is_symlink():
            folders = {OUTPUT_VARIABLE: private_folder(self.output), **folders}
        env = {**evidence.workspace.env, **{name: str(path) for name, path in folders.items()}}
        return replace(evidence, workspace=replace(evidence.workspace, env=env, readable=list(folders.values())))


def _wants_case_files(check: AnyCheck) -> bool:
    """A command has to ask, since it may run the agent's code, and what it prints may go back to the agent."""
    return isinstance(check, PythonCheck) or (isinstance(check, RunningCheck) and CASE_FILES_VARIABLE in check.run)


def weight_of(applied: AppliedCheck) -> float:
    return applied.check.weight if applied.weight is None else applied.weight


def result_of(applied: AppliedCheck, grade: Grade | Ungraded, *, skipped: bool = False) -> CheckResult:
    check = applied.check
    passed = score = None
    if isinstance(grade, Grade):
        passed, score = grade.passed, float(grade.passed) if grade.score is None else grade.score
        if check.negate:
            passed, score = not passed, 1 - score
    return CheckResult(
        name=check.title,
        type=check.type,
        passed=passed,
        score=score,
        reason=well_formed(grade.reason),
        skipped=skipped,
        advisory=is_advisory(check),
        weight=weight_of(applied),
        turn=applied.turn,
        judgment=grade.judgment,
        panel=list(grade.panel),
        disagreement=grade.disagreement if isinstance(grade, Grade) else None,
        findings=list(grade.findings) if isinstance(grade, Grade) else [],
    )


async def _grade_check(project: Project, run: RunSpec, check: AnyCheck, evidence: Evidence) -> Grade | Ungraded:
    extras: dict[str, Any] = {}
    if isinstance(check, WorkspaceCheck) and evidence.workspace is None:
        return Ungraded(_NO_WORKSPACE)
    if isinstance(check, JudgeCheck):
        evidence = replace(evidence, conceal=project.redact.for_a_model)
        extras = {"client": project.models, "judge": check.judge or run.judge}
        if isinstance(extras["judge"], Panel):
            from housecall.checks import panel

            return await panel.grade(grader_of(check.type), check, evidence, **extras)
    elif isinstance(check, PythonCheck):
        extras = {"pool": project.python, "timeout": run.timeout}
    return await grader_of(check.type)(check, evidence, **extras)
