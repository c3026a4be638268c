"""An order for behavior runs: fixed when it is placed, and rendered once its runner is known."""

from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import Connection

from housecall.protocol.base import WireModel
from housecall.protocol.wire.library import EvalSettings
from housecall.protocol.wire.sessions import ClaimProblem, RunSubmission
from housecall_server.auth.keys import Caller
from housecall_server.behaviors.catalog import find_behaviors, of_team
from housecall_server.behaviors.rendering import RunOptions, render
from housecall_server.behaviors.team_settings import read_settings, require_cases
from housecall_server.errors import Invalid
from housecall_server.sessions.outlines import Submitted
from housecall_server.settings import Settings


class Order(WireModel):
    """`behaviors` maps ids to names. `settings` are whole, so a later change of the team's does not reach them."""

    behaviors: dict[str, str]
    settings: EvalSettings
    regenerate: bool = False
    providers: list[str] = []  # of the target, which the runs themselves leave to the device


class Rendered(NamedTuple):
    work: list[Submitted]
    problems: list[ClaimProblem]


def place_order(db: Connection, caller: Caller, work: RunSubmission, limits: Settings) -> Order:
    chosen = find_behaviors(db, caller, work.behavior_ids or [])
    settings = read_settings(db, caller).overridden_by(work.settings)
    require_cases(settings)
    if (trials := settings.prompts + settings.scenarios) > limits.max_trials:
        raise Invalid(f"{trials:,} trials are past the limit of {limits.max_trials:,} in one run. Ask for fewer cases.")
    return Order(behaviors={each.id: each.name for each in chosen}, settings=settings, regenerate=work.regenerate)


def render_order(
    db: Connection, team_id: str, order: Order, capabilities: Collection[str] | None, target: str | None = None
) -> Rendered:
    """One run or one problem for each behavior."""
    current = {behavior.id: behavior for behavior in of_team(db, team_id)}
    rendered, options = Rendered([], []), RunOptions(order.regenerate, target)
    for behavior_id, name in order.behaviors.items():
        try:
            if behavior_id not in current:
                raise Invalid("This behavior was removed after the token was made. Add it again, and make a new token.")
            run = render(current[behavior_id], order.settings, capabilities, options)
            providers = sorted({*run.outline.providers, *order.providers})
            rendered.work.append(run._replace(outline=run.outline._replace(providers=providers)))
        except Invalid as error:
            rendered.problems.append(ClaimProblem(behavior_id=behavior_id, name=name, error=str(error)))
    return rendered
