"""Set up what a run's trials share: its sandbox, world, cache and trace receiver."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from housecall.engine.preflight import choose_sandbox
from housecall.evidence.workspaces.files import Inputs
from housecall.protocol.suite.spec import RunSpec
from housecall.protocol.suite.worlds.world import World
from housecall.system.processes.sandbox import Sandbox
from housecall.system.project import Project, dotenv_notes
from housecall.targets.kinds import Launcher, Worlds, launcher_for, worlds_for

if TYPE_CHECKING:
    from housecall.engine.cache import ResultCache
    from housecall.evidence.traces.receiver import Receiver


@dataclass
class RunContext:
    """What all trials of one attempt at a run share."""

    project: Project
    spec: RunSpec
    folder: Path  # the run's own, with its journal and its trials' folders
    agent_log: Path  # takes the output of an agent that the run starts
    inputs: Inputs  # where the cases' input files are
    sandbox: Sandbox | None = None  # None if the trials need no workspace
    confined: bool | None = None  # None if nothing runs in a workspace
    world_host: Worlds | None = None
    world: World | None = None
    world_in_reach: bool = True
    agent_version: str | None = None
    cache: "ResultCache | None" = None
    receiver: "Receiver | None" = None
    notes: list[str] = field(default_factory=list)

    @property
    def launcher(self) -> Launcher[Any]:
        return launcher_for(self.spec.target, self.project)

    @cached_property
    def has_folders(self) -> bool:
        """Whether a trial may leave anything in a folder of its own. An agent behind a URL, or a model, cannot."""
        return self.sandbox is not None or self.spec.target.has_folder

    @property
    def out_of_budget(self) -> str | None:
        """Why no more model calls may be paid for, once the run's budget is used up."""
        budget = self.project.models.budget
        return budget.stopped if budget else None


@asynccontextmanager
async def open_run_context(project: Project, spec: RunSpec, folder: Path, agent_log: Path) -> AsyncIterator[RunContext]:
    context = RunContext(
        project, spec, folder, agent_log, Inputs(project.suite_dir), notes=dotenv_notes(project.folder)
    )
    if spec.has_workspaces():
        context.sandbox = sandbox = await choose_sandbox(project, spec)
        if spec.target.runs_in_workspace or any(check.shell_command for check in spec.written_checks()):
            context.confined = sandbox.confined and spec.target.runs_in_workspace
        if spec.target.runs_in_workspace and not sandbox.confined:
            why = "the sandbox is turned off" if spec.sandbox == "off" else sandbox.why_not
            context.notes.append(f"Not confined, because {why}. The agent can read and change whatever you can.")
    if note := await context.launcher.missing_access(spec):
        context.notes.append(note)
        context.world_in_reach = False
    program = None
    if build := await context.launcher.identify():
        context.agent_version, program = build
    if spec.cache and not spec.target.is_withheld:
        from housecall.engine.cache import ResultCache

        context.cache = await asyncio.to_thread(ResultCache, project, spec, program, context.confined)
    async with AsyncExitStack() as stack:
        if spec.world:
            context.world_host = await stack.enter_async_context(worlds_for(spec.world))
            context.world = context.world_host.world
        if spec.trace and not spec.target.is_withheld:
            from housecall.evidence.traces.receiver import open_receiver

            context.receiver = await stack.enter_async_context(open_receiver(spec.trace, project.settings))
            exporting = context.launcher.exporting_traces(context.receiver.variables)
            context.project = await stack.enter_async_context(exporting)
        yield context
