"""Whether this device may say that it runs assert-ai."""

from collections.abc import Callable, Mapping
from pathlib import Path

from housecall.errors import UsageError
from housecall.harness.install import NotInstalled, find_install
from housecall.protocol.frames import AGENT_EVAL_V1


async def harness_capability(project: Path, env: Mapping[str, str], say: Callable[[str], None]) -> dict[str, bool]:
    """This starts a process or two, so ask only where the server may send behaviors: a suite file never needs it."""
    try:
        await find_install(project, env)
    except NotInstalled:
        return {}
    except UsageError as broken:
        say(f"Warning: {broken}")
        return {}
    return {AGENT_EVAL_V1: True}
