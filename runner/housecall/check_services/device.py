"""What the device does for a check: ask a judge, call a Python function, read a file or run a command."""

from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from housecall.check_services.asking import NoAnswer, ask
from housecall.check_services.python import call_function
from housecall.evidence.workspaces.files import Workspace, read_file
from housecall.protocol.checks.base import Evidence, Grade, Ungraded
from housecall.protocol.checks.commands import RunningCheck
from housecall.protocol.checks.judged.questions import ModelAnswer, Question
from housecall.protocol.checks.services import CommandResult, FunctionResult, ReportedTests
from housecall.protocol.suite.models import Model
from housecall.system.files import contained
from housecall.system.processes.python.pool import PythonPool
from housecall.system.providers.client import ModelClient
from housecall.system.providers.failures import Cause
from housecall.system.redaction import Redactor

T = TypeVar("T")


@dataclass(slots=True)
class DeviceServices:
    """Implements `Services` for one check of one trial. `timeout` is that of a Python function, in seconds."""

    models: ModelClient
    suite_judge: Model | None
    redact: Redactor
    python: PythonPool
    timeout: float
    workspace: Workspace | None

    @property
    def has_workspace(self) -> bool:
        return self.workspace is not None

    def conceal(self, text: str) -> str:
        return self.redact.for_a_model(text)

    async def ask_judge(self, question: Question[T], judge: Model) -> ModelAnswer[T] | Ungraded:
        asked = await ask(question, client=self.models, model=judge)
        if not isinstance(asked, NoAnswer):
            return asked
        over_budget = asked.failure is not None and asked.failure.cause is Cause.BUDGET
        return Ungraded(asked.reason, asked.fatal, asked.record, over_budget=over_budget)

    async def call_python(self, function: str, evidence: Evidence) -> FunctionResult | Grade | Ungraded:
        return await call_function(self.python, function, evidence, self.timeout)

    def workspace_path(self, name: str) -> Path:
        assert self.workspace is not None
        return contained(self.workspace.folder, name)

    def read_file(self, path: Path, limit: int) -> bytes:
        return read_file(path, limit)

    async def run_command(self, check: RunningCheck) -> CommandResult | Grade | Ungraded:
        from housecall.check_services import shell

        assert self.workspace is not None
        return await shell.run_command(check, self.workspace)

    async def run_tests(self, check: RunningCheck, report: str | None) -> ReportedTests | Grade | Ungraded:
        from housecall.check_services import shell

        assert self.workspace is not None
        return await shell.run_tests(check, self.workspace, report)
