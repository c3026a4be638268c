"""Set a run up on this device before its first trial: its sandbox, world, coding agent, cache and traces."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

from housecall.engine.environment import dotenv_notes
from housecall.engine.rig import Rig
from housecall.evidence.workspaces.inputs import Inputs
from housecall.protocol.suite.agent_target import AgentTarget
from housecall.protocol.suite.checks.workspace import RunningCheck
from housecall.protocol.suite.http_target import HttpTarget
from housecall.protocol.suite.spec import RunSpec
from housecall.protocol.suite.targets import PythonTarget, WithheldTarget
from housecall.protocol.suite.templates import WORLD_NAMES, names_in
from housecall.protocol.suite.worlds.world import World
from housecall.system.processes.sandbox import Sandbox
from housecall.targets.python import out_of_reach

if TYPE_CHECKING:
    from housecall.engine.cache import ResultCache
    from housecall.evidence.traces.receiver import Receiver
    from housecall.integrations.worlds.stage import Stage


@dataclass
class Setting:
    """`sandbox` is None if the trials need no workspace, and `confined` if nothing runs in one."""

    rig: Rig
    spec: RunSpec
    fetched: Inputs | None = None  # the input files of a run whose suite is on another machine
    sandbox: Sandbox | None = None
    confined: bool | None = None
    stage: "Stage | None" = None
    world: World | None = None
    world_in_reach: bool = True
    agent_version: str | None = None
    cache: "ResultCache | None" = None
    receiver: "Receiver | None" = None
    notes: list[str] = field(default_factory=list)

    @cached_property
    def has_folders(self) -> bool:
        """Whether a trial may leave anything in a folder of its own. An agent behind a URL, or a model, cannot."""
        return self.sandbox is not None or self.spec.target.has_folder

    @cached_property
    def inputs(self) -> Inputs:
        return self.fetched or Inputs(self.rig.suite_dir)


@asynccontextmanager
async def open_setting(rig: Rig, spec: RunSpec) -> AsyncIterator[Setting]:
    setting = Setting(rig, spec, notes=dotenv_notes(rig.site.project))
    if spec.has_workspaces():
        setting.sandbox = sandbox = await rig.sandbox(spec)
        if spec.target.runs_in_workspace or any(isinstance(check, RunningCheck) for check in spec.written_checks()):
            setting.confined = sandbox.confined and spec.target.runs_in_workspace
        if spec.target.runs_in_workspace and not sandbox.confined:
            why = "the sandbox is turned off" if spec.sandbox == "off" else sandbox.why_not
            setting.notes.append(f"Not confined, because {why}. The agent can read and change whatever you can.")
    if missed := await out_of_reach(spec, rig.python):
        setting.notes += missed
        setting.world_in_reach = False
    program = None
    if isinstance(spec.target, AgentTarget):
        agent = rig.coding_agent(spec.target)
        rig.site.redact.add(*agent.secrets())
        identity = await agent.identity()
        setting.agent_version, program = identity.version, identity.digest
    if spec.cache and not isinstance(spec.target, WithheldTarget):
        from housecall.engine.cache import ResultCache

        setting.cache = await asyncio.to_thread(ResultCache, rig, spec, program, setting.confined)
    async with AsyncExitStack() as stack:
        if spec.world:
            from housecall.integrations.worlds import resolve
            from housecall.integrations.worlds.stage import Stage

            setting.world = resolve(spec.world)
            setting.stage = await stack.enter_async_context(Stage(setting.world))
            if isinstance(spec.target, HttpTarget) and names_in(spec.target.templates()).isdisjoint(WORLD_NAMES):
                advice = "Put {{mcp_url}} or {{world_url}} into the target's body or headers."
                setting.notes.append(f"The agent was not told where its world is. {advice}")
                setting.world_in_reach = False
        if spec.trace and not isinstance(spec.target, WithheldTarget):
            from housecall.evidence.traces.receiver import open_receiver

            setting.receiver = await stack.enter_async_context(open_receiver(spec.trace, rig.site.settings))
            # An agent that outlives a trial reads where to export when it starts.
            variables = setting.receiver.variables
            if isinstance(spec.target, HttpTarget):
                setting.rig = replace(rig, site=replace(rig.site, env={**rig.site.env, **variables}))
            elif isinstance(spec.target, PythonTarget):
                await stack.enter_async_context(rig.python.with_variables(variables))
        yield setting
