"""The JSON report, written piece by piece so that a large run is never held whole."""

import json
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any

from pydantic_core import to_json

from housecall.protocol.results.comparison import Leaderboard
from housecall.protocol.results.runs import Run
from housecall.protocol.wire.sessions import ClaimProblem

Pages = Callable[[str], AsyncIterator[list[Any]]]

# All but ASCII is escaped, which keeps the report safe on a terminal and in any encoding.


async def session_json(
    session_id: str,
    exit_code: int,
    runs: Sequence[Run],
    pages: Pages,
    problems: Sequence[ClaimProblem] = (),
    boards: Sequence[Leaderboard] = (),
) -> AsyncIterator[str]:
    yield f'{{"session_id": {json.dumps(session_id)}, "exit_code": {exit_code}, "runs": [\n'
    for index, run in enumerate(runs):
        yield ",\n" if index else ""
        async for piece in run_json(run, pages):
            yield piece
    unqueued = f', "problems": {json.dumps([problem.model_dump() for problem in problems])}' if problems else ""
    yield f'\n], "leaderboards": {json.dumps([board.model_dump(mode="json") for board in boards])}{unqueued}}}'


async def run_json(run: Run, pages: Pages) -> AsyncIterator[str]:
    """The run, and then one result a line."""
    yield json.dumps(run.model_dump(mode="json")).removesuffix("}") + ', "results": ['
    separator = "\n"
    async for page in pages(run.id):
        if page:
            lines = [to_json(with_counts_for_a_trace(result), ensure_ascii=True) for result in page]
            yield separator + b",\n".join(lines).decode()
            separator = ",\n"
    yield "\n]}"


def with_counts_for_a_trace(result: dict[str, Any]) -> dict[str, Any]:
    """A report is passed around, and spans show an agent's insides."""
    if not (trace := result.get("trace")):
        return result
    return result | {"trace": {key: value for key, value in trace.items() if key not in ("spans", "logs")}}
