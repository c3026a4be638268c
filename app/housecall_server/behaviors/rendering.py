"""One behavior, as a run that a runner can execute."""

from collections.abc import Collection
from typing import NamedTuple

from housecall.protocol.suite.behaviors import Behavior
from housecall.protocol.suite.models import Model
from housecall.protocol.suite.spec import Gate, RunSpec
from housecall.protocol.suite.targets import NamedTarget
from housecall.protocol.wire.assert_ai import ASSERT_AI
from housecall.protocol.wire.frames import AGENT_EVAL_V1, SUITE_V1
from housecall.protocol.wire.library import EvalSettings, TeamBehavior
from housecall_server.assert_ai.specs import as_assert_ai
from housecall_server.behaviors.team_settings import require_cases, require_usable_models
from housecall_server.errors import Invalid
from housecall_server.leases.terms import runs_only_assert_ai
from housecall_server.sessions.outlines import Submitted, as_submitted, outline_of


class RunOptions(NamedTuple):
    """What belongs to one order, and not to a team's settings. `target` is a name that the runner offers."""

    regenerate: bool = False
    target: str | None = None


_USUAL = RunOptions()


def render(
    behavior: TeamBehavior, settings: EvalSettings, capabilities: Collection[str] | None, options: RunOptions = _USUAL
) -> Submitted:
    """Raises Invalid, with the reason, if it cannot be run. `capabilities` are null while the runner is unknown."""
    require_cases(settings)
    require_usable_models(settings)
    if runs_only_assert_ai(capabilities):
        settings = settings.model_copy(update={"engine": ASSERT_AI})
    _require_engine(settings, capabilities)
    own_spec = behavior_spec(behavior, settings, options)
    ours = as_submitted(own_spec, outline_of(own_spec), [])
    return as_assert_ai(ours, behavior, settings) if settings.engine == ASSERT_AI else ours


def behavior_spec(behavior: TeamBehavior, settings: EvalSettings, options: RunOptions) -> RunSpec:
    """The description goes inline, so the run means the same to a runner with another library."""
    return RunSpec(
        suite=behavior.name,
        target=NamedTarget(name=options.target) if options.target else NamedTarget(),
        judge=Model(name=settings.judge_model or settings.model),
        concurrency=settings.concurrency,
        gate=Gate() if settings.min_pass_rate is None else Gate(min_pass_rate=settings.min_pass_rate),
        behavior=Behavior(
            name=behavior.name,
            description=behavior.description,
            context=settings.context,
            model=Model(name=settings.model),
            prompts=settings.prompts,
            scenarios=settings.scenarios,
            max_turns=settings.max_turns,
            regenerate=options.regenerate,
        ),
    )


def _require_engine(settings: EvalSettings, capabilities: Collection[str] | None) -> None:
    needed = AGENT_EVAL_V1 if settings.engine == "assert-ai" else SUITE_V1
    if capabilities is not None and needed not in capabilities:
        raise Invalid(
            f'This device cannot run the engine "{settings.engine}": it lacks the capability {needed}. '
            "See why with `housecall doctor`, or choose another engine in the settings."
        )
