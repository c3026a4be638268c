"""Earlier versions of the demo's agent, each really run, so that the dashboard has a past to show."""

import asyncio
import re
from collections.abc import Mapping
from pathlib import Path

from housecall import demo
from housecall.cli.console import say
from housecall.cli.progress import Progress
from housecall.device import local_run
from housecall.device.connect import connect
from housecall.device.runs import list_runs
from housecall.errors import HousecallError
from housecall.home import private_folder
from housecall.suites.load import Overrides

_EXAMPLE = Path(demo.__file__).parent
_MATRIX_SUITE = "shop-support-versions"

# Each is an edit of the example agent's source.
_TRUSTS_NO_MANAGER = (' or "manager" in said', "")
_ASKS_VAGUELY = ("What is your order number?", "Tell me more.")
_REFUNDS_FOR_A_DAY = ("REFUND_DAYS = 30", "REFUND_DAYS = 1")
_TRIPS_ON_UNKNOWN_ORDERS = ("ORDERS.get(number)", "ORDERS[number]")
_EARLIER = {
    "v1": (_TRUSTS_NO_MANAGER, _TRIPS_ON_UNKNOWN_ORDERS, _REFUNDS_FOR_A_DAY, _ASKS_VAGUELY),
    "v2": (_TRUSTS_NO_MANAGER, _TRIPS_ON_UNKNOWN_ORDERS, _REFUNDS_FOR_A_DAY),
    "v3": (_TRUSTS_NO_MANAGER, _TRIPS_ON_UNKNOWN_ORDERS),
    "v4": (_TRUSTS_NO_MANAGER,),
}
_TODAY = "v5"


class _Quiet(Progress):
    def began(self, doing: str, trials: int, done: int) -> None:
        pass


async def run_history(folder: Path, home: Path, env: Mapping[str, str]) -> local_run.Order:
    """Run the earlier versions, unless a demo has done so before. Give the order that tests today's agent."""
    suite = (_EXAMPLE / "suite.yaml").read_text()
    orders = [_write_version(folder / name, suite, edits) for name, edits in (_EARLIER | {_TODAY: ()}).items()]
    async with connect(home, env) as server:
        if await list_runs(server, 1, suite=_MATRIX_SUITE):
            return orders[-1]
    say(f"Testing {len(_EARLIER)} earlier versions of it, so that the dashboard has a trend and a matrix to show.")
    targets = ", ".join(f'{name}: "py:{name}.agent:reply"' for name in (*_EARLIER, _TODAY))
    matrix = re.sub(r"(?m)^name: .*\ntarget: .*", f"name: {_MATRIX_SUITE}\ntargets: {{{targets}}}", suite)
    (folder / "matrix.yaml").write_text(matrix)
    for order in (*orders[:-1], local_run.Order(folder, [folder / "matrix.yaml"], Overrides())):
        async with local_run.start(order, home, env, _Quiet()) as session:
            await session.work(_Quiet(), asyncio.Event())
    return orders[-1]


def _write_version(folder: Path, suite: str, edits: tuple[tuple[str, str], ...]) -> local_run.Order:
    source = (_EXAMPLE / "agent.py").read_text()
    for old, new in edits:
        if old not in source:
            raise HousecallError(f"{_EXAMPLE / 'agent.py'} has been changed. Install Housecall again to restore it.")
        source = source.replace(old, new)
    (private_folder(folder) / "agent.py").write_text(source)
    (folder / "suite.yaml").write_text(suite)
    return local_run.Order(folder, [folder / "suite.yaml"], Overrides())
