"""The targets that a daemon offers."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from pydantic import TypeAdapter, ValidationError

from housecall.errors import UsageError
from housecall.protocol.agent_target import AgentTarget
from housecall.protocol.suite import DEFAULT_RUN_NAME
from housecall.protocol.targets import AnyTarget, NamedTarget, TargetSpec
from housecall.suites.project import PROJECT_FILE, load_project

_NAMED = re.compile(r"(\w[\w.-]{0,99})=(.+)", re.DOTALL)


class Offered(NamedTuple):
    """What is settled about a function of this process when it is offered."""

    revision: str
    capabilities: Sequence[str]


def choose_offers(project: Path, given: Sequence[str]) -> dict[str, AnyTarget]:
    """Each `--target` is a name in housecall.yaml, NAME=TARGET, or a target alone. With none, all of that file's."""
    if not given:
        targets = load_project(project).targets
        for entry in targets.items():
            require_fit_to_offer_unasked(*entry)
        return targets
    offers: dict[str, AnyTarget] = {}
    for text in given:
        name, written = named.groups() if (named := _NAMED.fullmatch(text)) else (None, text)
        try:
            target: AnyTarget = TypeAdapter(TargetSpec).validate_python(written)
        except ValidationError as error:
            raise UsageError(f"--target: {error.errors()[0]['msg'].removeprefix('Value error, ')}.") from None
        if isinstance(target, NamedTarget):
            own = load_project(project)
            name, target = name or target.name, own.targets[own.choose(target.name)]
        if (name := name or DEFAULT_RUN_NAME) in offers:
            raise UsageError(f'--target: two targets would be called "{name}". Name each, as in --target dev=URL.')
        offers[name] = target
    return offers


def require_fit_to_offer_unasked(name: str, target: AnyTarget) -> None:
    """A coding agent does what a case tells it, so only its owner's word hands it to other people's cases."""
    if isinstance(target, AgentTarget):
        raise UsageError(
            f'The target "{name}" in {PROJECT_FILE} is a coding agent, which would run commands for whoever writes '
            f"the cases. To allow that, add --target {shlex.quote(name)}. Or name another with --target."
        )
