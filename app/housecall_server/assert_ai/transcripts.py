"""One of assert-ai's conversations as one of our transcripts."""

from dataclasses import dataclass, field
from typing import Any

from housecall.protocol.results.trials import Exchange, ToolCall, Usage
from housecall.protocol.text import clip, json_excess, parse_json
from housecall_server.assert_ai.rows import InferenceRow

_MAX_COUNT = 2**40
_TARGET_ERROR = "[TARGET ERROR: "


@dataclass
class Conversation:
    """`unanswered` is the input at which it broke off. `turn_of` maps the ids that citations use to turns."""

    stop_reason: str | None
    usage: Usage | None
    transcript: list[Exchange] = field(default_factory=list)
    turn_of: dict[str, int] = field(default_factory=dict)
    unanswered: str | None = None
    complaint: str = ""

    def current_turn(self) -> Exchange | None:
        if self.unanswered is not None:
            # assert-ai records no times.
            self.transcript.append(Exchange(input=self.unanswered, output="", seconds=0))
            self.unanswered = None
        return self.transcript[-1] if self.transcript else None


def read_conversation(row: InferenceRow) -> Conversation:
    read = Conversation(row.stop_reason, _tester_usage(row))
    for number, event in enumerate(row.events):
        edit = event.edit
        role, text = (edit.message.role, edit.message.content or "") if edit.message else ("", "")
        if role == "user":
            read.unanswered = text
        elif role == "system" and text.startswith(_TARGET_ERROR):
            read.complaint = clip(text.removeprefix(_TARGET_ERROR).partition("\n")[0].removesuffix("]"), 2000)
        elif (role == "assistant" or edit.type == "tool_call") and (turn := read.current_turn()):
            read.turn_of[f"event:{number}"] = len(read.transcript) - 1
            if edit.type == "tool_call":
                args, result = _bounded(edit.tool_args or {}), _bounded(_decoded(edit.tool_result))
                turn.tool_calls.append(ToolCall(name=edit.tool_name or "", args=args, result=result))
            elif text:
                turn.output = f"{turn.output}\n{text}" if turn.output else text
    return read


def _decoded(result: Any) -> Any:
    """It keeps every tool's result as text."""
    try:
        return parse_json(result) if isinstance(result, str) and result.startswith(("{", "[")) else result
    except ValueError:
        return result


def _bounded(value: Any) -> Any:
    excess = json_excess(value)
    return f"Left out: it has {excess}." if excess else value


def _tester_usage(row: InferenceRow) -> Usage | None:
    total = Usage()
    for call in row.llm_calls[:1000]:
        used = call.response.get("usage") if isinstance(call.response, dict) else None
        tokens_in, tokens_out = count_in(used, "prompt_tokens"), count_in(used, "completion_tokens")
        total += Usage(calls=1, input_tokens=tokens_in, output_tokens=tokens_out)
    return total if total.calls else None


def count_in(counters: Any, name: str) -> int:
    value = counters.get(name) if isinstance(counters, dict) else None
    return value if type(value) is int and 0 <= value < _MAX_COUNT else 0
