"""Run one of a trial's checks, on what the agent has said and done so far."""

import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from housecall.check_services.device import DeviceServices
from housecall.engine.context import RunContext
from housecall.engine.conversation.turns import ConversationResult
from housecall.engine.journal import OUTPUT, WORKSPACE
from housecall.evidence.workspaces.files import Workspace
from housecall.protocol.checks.base import CheckKind, Evidence, Grade, Ungraded
from housecall.protocol.results.trials import CheckResult
from housecall.protocol.suite.cases import Case
from housecall.protocol.suite.files import CASE_FILES_VARIABLE, OUTPUT_VARIABLE
from housecall.protocol.suite.grading import AppliedCheck, applied_checks
from housecall.protocol.text import well_formed
from housecall.system.files import private_folder, remove_tree
from housecall.system.waiting import off_loop


class CheckRunner:
    """Runs one trial's checks. `folder` is the trial's own. After `run`, `fatal` says why the whole run must stop."""

    def __init__(self, context: RunContext, case: Case, folder: Path) -> None:
        self._context = context
        self._folder = folder
        self.spec, project = context.spec, context.project
        self.case = case
        self.workspace: Workspace | None = None  # there is none if the answers come from another run
        if context.sandbox and (folder / WORKSPACE).is_dir():
            given = {file.name: context.inputs.place_of(file) for file in case.files if not file.evaluator_only}
            self.workspace = Workspace(
                folder / WORKSPACE,
                folder / "scratch",
                context.sandbox,
                project.env,
                project.suite_dir,
                case.setup,
                given,
            )
        self.applied = applied_checks(self.spec, case, project.python.without_expected)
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
            files=files,
            world=so_far.world,
            world_spec=self._context.world,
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

    async def _grade(self, check: CheckKind, evidence: Evidence) -> Grade | Ungraded:
        """Copies the case's evaluator-only files into the trial's folder, for only as long as a check needs them."""
        if not (self.case.files and check.needs_case_files):
            return await check.grade(evidence, self._services(check, {}))
        folder = Path(tempfile.mkdtemp(prefix="case-files-", dir=private_folder(self._folder)))
        try:
            try:
                copies = await off_loop(lambda: self._context.inputs.copy(self.case.files, folder))
            except (OSError, ValueError) as error:
                return Ungraded(f"The case's files could not be given to the check: {error}.")
            services = self._services(check, {CASE_FILES_VARIABLE: folder})
            return await check.grade(replace(evidence, case_files=copies), services)
        finally:
            await off_loop(lambda: remove_tree(folder))

    def _services(self, check: CheckKind, folders: Mapping[str, Path]) -> DeviceServices:
        """A command may read the output folder and these `folders`, and finds each in its variable."""
        project, workspace = self._context.project, self.workspace
        if workspace and check.shell_command:
            if not self.output.is_symlink():
                folders = {OUTPUT_VARIABLE: private_folder(self.output), **folders}
            env = {**workspace.env, **{name: str(path) for name, path in folders.items()}}
            workspace = replace(workspace, env=env, readable=list(folders.values()))
        return DeviceServices(
            project.models, self.spec.judge, project.redact, project.python, self.spec.timeout, workspace
        )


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
        advisory=check.is_advisory,
        weight=weight_of(applied),
        turn=applied.turn,
        judgment=grade.judgment,
        panel=list(grade.panel),
        disagreement=grade.disagreement if isinstance(grade, Grade) else None,
        findings=list(grade.findings) if isinstance(grade, Grade) else [],
    )
