"""What this device executes of foreign work. A frame is data, and all of this holds whatever the server sends."""

import os
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from pydantic import ValidationError

from housecall.errors import UsageError
from housecall.protocol.results.traces import PORT_VARIABLE
from housecall.protocol.suite.grading import find_faults
from housecall.protocol.suite.spec import RunSpec, SandboxMode
from housecall.protocol.suite.targets import AnyTarget
from housecall.protocol.text import clip
from housecall.protocol.wire.frames import ENGINE, EXEC_V1, EvalJob, needs_of, uncovered
from housecall.system.providers.endpoints import BUILT_IN, split_name

_PROVIDER_KEY = re.compile(r"(?!HOUSECALL_)[A-Z][A-Z0-9_]*_API_KEY")
_ALLOW_EXEC = "This runner takes that only if it is started with --allow-exec."


class Forbidden(UsageError):
    pass


class Unprepared(UsageError):
    """The run is allowed, but the device lacks something for it, such as a key."""


@dataclass(frozen=True)
class Policy:
    """`owner_id` is the person whose runs alone this device takes, unless it is shared.

    A target with `capabilities` takes only the runs that they cover, and then their input files are allowed too.
    """

    offered: Mapping[str, AnyTarget]
    allow_exec: bool = False
    owner_id: str | None = None
    capabilities: Mapping[str, Collection[str]] = field(default_factory=dict)
    sandbox: SandboxMode | None = None  # the owner's choice, which gives way only to a run that requires a sandbox

    def require_envelope(self, job: EvalJob) -> None:
        """What holds for a job of any engine."""
        if self.owner_id and job.submitted_by != self.owner_id:
            raise Forbidden(
                "This device takes only its owner's runs. Start its runner with --shared to take the team's."
            )
        if others := sorted(name for name in job.env if not _PROVIDER_KEY.fullmatch(name)):
            raise Forbidden(f"The server may set providers' keys only, and not {clip(', '.join(others), 200)}.")

    def read(self, job: EvalJob) -> RunSpec:
        """The job's spec, if the envelope around it is one that we take. Its cases may still be in a blob."""
        self.require_envelope(job)
        if job.engine != ENGINE:
            raise Forbidden(f'This runner has no engine "{clip(job.engine, 40)}". Upgrade Housecall on the device.')
        if job.files:
            raise Forbidden("The run brings files, which this runner does not take. Upgrade Housecall on the device.")
        try:
            return RunSpec.model_validate(job.spec)
        except ValidationError as error:
            raise not_understood(error) from None

    def admit(self, spec: RunSpec) -> RunSpec:
        """The spec, which has its cases, as it will be executed: with the offered target in place of its name."""
        if spec.target.is_withheld or any(c.is_withheld for c in spec.written_checks()):
            raise Forbidden("This is the outline of a local run. Only the device that started it can execute it.")
        if not self._is_covered(spec) and not self.allow_exec and (what := spec.needs_exec()):
            raise Forbidden(f"The run {what}. {_ALLOW_EXEC}")
        # Spans show an offered agent's insides, so its owner has to agree.
        if spec.trace and not (self.allow_exec or os.environ.get(PORT_VARIABLE, "").strip()):
            why = f"the runner's shell has no {PORT_VARIABLE}"
            raise Forbidden(f"The run asks for the agent's traces, and {why}. {_ALLOW_EXEC}")
        self.require_known_providers(model.name for model in spec.models())
        if spec.target.is_reference:
            spec = spec.model_copy(update={"target": self.offered[self.name_of(spec.target)]})
        if spec.skill and spec.target.installs_skill:
            raise Forbidden("A coding agent needs the skill's folder, which no run brings. Run it without --remote.")
        if fault := next(find_faults(spec), None):
            raise Forbidden(f"The run cannot be graded: {fault.message}")
        return self.with_sandbox(spec)

    def with_sandbox(self, spec: RunSpec) -> RunSpec:
        applies = self.sandbox and spec.sandbox != "required" and spec.target.runs_in_workspace
        return spec.model_copy(update={"sandbox": self.sandbox}) if applies else spec

    def _is_covered(self, spec: RunSpec) -> bool:
        """Whether its target has declared all that the run needs. Raises Forbidden if it has declared less."""
        if not (self.capabilities and spec.target.is_reference):
            return False
        if (name := self.name_of(spec.target)) not in self.capabilities:
            return False
        if lacking := uncovered(needs := needs_of(spec), self.capabilities[name]):
            raise Forbidden(f'The run needs {", ".join(lacking)}, which the target "{name}" does not offer.')
        return EXEC_V1 not in needs

    def require_known_providers(self, model_names: Iterable[str]) -> None:
        """Those that are built in, or that the owner has exported.

        A project's .env has base URLs of services that are no models, and litellm reads addresses out of model names.
        """
        for provider, _ in map(split_name, () if self.allow_exec else model_names):
            if provider.name not in BUILT_IN and not os.environ.get(provider.url_variable, "").strip():
                why = f"the runner's shell has no {provider.url_variable}"
                raise Forbidden(f'The run calls the provider "{provider.name}", for which {why}. {_ALLOW_EXEC}')

    def name_of(self, target: AnyTarget) -> str:
        name = target.referenced_name or (next(iter(self.offered)) if len(self.offered) == 1 else None)
        if name is None or name not in self.offered:
            asked = f'the target "{name}"' if name else "exactly one target, and the run names none"
            raise Forbidden(f"This runner does not offer {asked}. It offers: {', '.join(self.offered) or 'none'}.")
        return name


def not_understood(error: ValidationError) -> Forbidden:
    fault = error.errors(include_url=False)[0]
    where = clip(".".join(map(str, fault["loc"])), 200)
    return Forbidden(
        f"This runner does not understand the run ({where}: {clip(fault['msg'], 300)}). "
        "If the server is newer, upgrade Housecall on the device."
    )
