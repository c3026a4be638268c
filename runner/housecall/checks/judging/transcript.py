"""Show a judge the whole transcript as data that cannot pose as an instruction, or as another speaker."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from housecall.checks.base import Evidence
from housecall.checks.judging.files import file_parts
from housecall.protocol.text import as_text, well_formed

# No vowels or digits, so that a marker never spells a word or a number.
_LETTERS = "BCDFGHJKLMNPQRSTVWXZ"
_LETTER_OF_BYTE = bytes(ord(_LETTERS[byte % len(_LETTERS)]) for byte in range(256))
_MARKER_LENGTH = 10

_CALLS_UNSEEN = "The agent's tool calls were not visible. It may have made calls that the transcript does not show."
_ONLY_A_WORLD = (
    "Calls of the tools that the test gave the agent are all shown. Calls of its own tools were not visible."
)
_ARGUMENTS_UNSEEN = "The arguments of some tool calls were not visible."


class Fenced(NamedTuple):
    marker: str
    text: str
    gaps: str = ""  # what the judge must know that the data lacks


def fence(evidence: Evidence) -> Fenced:
    fenced, turns = fence_parts(_parts(evidence), evidence.conceal), evidence.transcript
    if not evidence.saw_calls(turns) or any(turn.unlogged_tools for turn in turns):
        return fenced._replace(gaps=_CALLS_UNSEEN)
    if not evidence.saw_calls(turns, tool=""):
        return fenced._replace(gaps=_ONLY_A_WORLD)
    unseen = any(call.args is None for turn in turns for call in turn.tool_calls)
    return fenced._replace(gaps=_ARGUMENTS_UNSEEN) if unseen else fenced


def fence_parts(headed: Iterable[tuple[str, str]], conceal: Callable[[str], str]) -> Fenced:
    """Each part follows a heading that bears the marker. Headings are our words alone, and nothing is cut."""
    parts = [(heading, conceal(well_formed(text))) for heading, text in headed]
    marker = _marker("\n".join(text for _, text in parts))
    body = "".join(f"[{marker} {heading}]\n{text}\n" for heading, text in parts)
    return Fenced(marker, f"{body}[{marker} end of data]")


def _parts(evidence: Evidence) -> Iterator[tuple[str, str]]:
    for message in evidence.history:
        yield f"history, {message.role}", message.content
    for number, exchange in enumerate(evidence.transcript, 1):
        yield f"turn {number}, user", as_text(exchange.input)
        for call in exchange.tool_calls:
            yield f"turn {number}, agent calls a tool", call.describe()
            if call.result is not None:
                yield f"turn {number}, tool result", as_text(call.result)
        yield f"turn {number}, agent answers", as_text(exchange.output)
    if evidence.changes is not None:
        yield "what the agent changed in its files, as a diff", evidence.changes or "(nothing)"
    if evidence.files:
        yield from file_parts(evidence.files)
    if evidence.expected is not None:
        yield "reference answer", as_text(evidence.expected)


def _marker(data: str) -> str:
    """Made from the data's hash: whoever wrote the data cannot know it, and equal trials get equal prompts."""
    digest = data.encode()
    while True:
        digest = hashlib.sha256(digest).digest()
        marker = digest[:_MARKER_LENGTH].translate(_LETTER_OF_BYTE).decode()
        if marker not in data:
            return marker
