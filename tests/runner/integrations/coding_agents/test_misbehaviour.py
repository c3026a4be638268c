"""Stand-ins that print odd things, hang, flood, fork and crash."""

import json
import uuid

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from housecall.integrations.coding_agents.adapter import AgentSetup, Event, EventStream
from housecall.integrations.coding_agents.target import ADAPTERS
from housecall.integrations.coding_agents.turn import MAX_LOG_CHARS, Turn
from housecall.protocol.suite.agent_target import AgentTarget
from housecall.protocol.suite.cases import Message
from housecall.system.processes.sandbox import UNCONFINED
from housecall.targets.base import AgentError, AgentTimeout, AgentUnreachable
from tests.runner.evidence.workspaces.support import sandbox_hiding
from tests.runner.integrations.coding_agents.support import SETTINGS, coding_agent, replaying, stand_in, trial_in
from tests.runner.system.processes.support import ask, eventually
from tests.support.outside.programs import both_ways

STARTED = {"type": "thread.started", "thread_id": "t1"}
DONE = {"type": "turn.completed", "usage": {"input_tokens": 10, "output_tokens": 2}}


def item(kind, **keys):
    return {"type": "item.completed", "item": {"type": kind, **keys}}


def pi_message(stop, text="", **usage):
    message = {"role": "assistant", "stopReason": stop, "errorMessage": text, "usage": usage}
    return {"type": "message_end", "message": message | {"content": [{"type": "text", "text": text}]}}


async def run(folder, program, agent="codex", model="scripted/m", history=(), **trial):
    async with coding_agent(folder, SETTINGS, agent=agent, model=model, bin=program) as target:
        return await ask(target, trial_in(folder, **trial), "hi", history)


async def failure(*args, **keys):
    with pytest.raises(AgentError) as raised:
        await run(*args, **keys)
    return raised.value


async def test_lines_that_are_no_events_go_to_the_log_and_cannot_steer_a_terminal(tmp_path):
    odd = ["\x1b[2Jbanner", "{broken", "[1]", '{"a": NaN}', '{"a":' * 5000, {"type": ["x"]}, {"type": "item.completed"}]
    answer = await run(tmp_path, replaying(tmp_path, [*odd, item("agent_message", text="half \ud83d"), DONE]))
    assert answer.output == "half \ufffd"
    assert answer.log.startswith("\\x1b[2Jbanner\n{broken\n[1]\n")


@settings(deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 40), max_size=6))
def test_events_survive_any_cut_and_a_missing_last_line_break(cuts):
    data, seen = '{"a": "é\u2028"}\r\n\nnoise\n{"b": 1}'.encode(), []
    stream = EventStream(lambda event: seen.append(event.data), seen.append)
    edges = [0, *sorted(cuts), len(data)]
    for index in range(len(edges) - 1):
        stream.add(data[edges[index] : edges[index + 1]])
    stream.close()
    stream.add(b'{"late": 1}\n')
    assert seen == [{"a": "é\u2028"}, "noise", {"b": 1}]


TOKENS = {"input": 1, "output": 1, "input_tokens": 1, "inputTokens": 1, "cache": {"read": 1}, "cost": {"total": 1}}
BLOCK = {"id": "1", "name": "t", "text": "x", "input": {}, "tool_use_id": "1", "content": [{"text": "x"}]}
BLOCK |= {"toolCall": {"value": {"name": "t"}}, "toolResult": {"value": {"content": []}}}
BLOCKS = [BLOCK | {"type": kind} for kind in ("text", "tool_use", "tool_result", "toolRequest", "toolResponse")]
WELL_FORMED = {
    "part": {"text": "x", "tool": "t", "state": {"input": {}, "output": "x"}, "tokens": TOKENS, "cost": 1},
    "message": {"role": "assistant", "id": "m", "usage": TOKENS, "content": BLOCKS},
    "item": {"type": "mcp_tool_call", "tool": "t", "result": {"content": [{"text": "x"}]}},
    "error": {"message": "x", "data": {"statusCode": 1}},
    "usage": TOKENS,
    "modelUsage": {"m": TOKENS},
    "errors": ["x"],
    "input_tokens": 1,
    "total_cost_usd": 1,
}
KINDS = {
    "opencode": ["text", "tool_use", "step_finish", "error"],
    "pi": ["tool_execution_start", "tool_execution_end", "message_end"],
    "codex": ["item.completed", "turn.completed", "turn.failed"],
    "claude-code": ["assistant", "user", "result"],
    "goose": ["message", "error", "complete"],
}


def damaged(value, wrong):
    """Every copy of the value that has one part replaced."""
    yield wrong
    if isinstance(value, dict):
        yield from (value | {key: each} for key in value for each in damaged(value[key], wrong))
    elif isinstance(value, list):
        yield from ([each] for part in value for each in damaged(part, wrong))


@pytest.mark.parametrize("agent", ADAPTERS)
def test_no_part_of_an_event_can_have_a_type_that_breaks_its_reader(tmp_path, agent):
    adapter, turn = ADAPTERS[agent](AgentSetup(AgentTarget(agent=agent), None, {}, tmp_path, tmp_path)), Turn()
    counted = False
    for wrong in (None, True, -1, 10**30, "x", [None], {"text": 1}):
        for kind in KINDS[agent]:
            for event in damaged(WELL_FORMED | {"type": kind}, wrong):
                adapter.read(Event(event), turn)
                counted = counted or turn.total or turn.requests
    assert turn.called_a_tool and counted
    assert len(str(turn.log)) <= MAX_LOG_CHARS


def test_an_event_of_any_depth_costs_none_of_the_events_after_it(tmp_path):
    adapter, turn = ADAPTERS["pi"](AgentSetup(AgentTarget(agent="pi"), None, {}, tmp_path, tmp_path)), Turn()
    stream = EventStream(lambda event: adapter.read(event, turn), turn.log.add)
    calls = [b'{"type": "tool_execution_start", "args": %s%s}' % (b"[" * n, b"]" * n) for n in range(700, 1001)]
    stream.add(b"\n".join([*calls, b'{"type": "agent_end"}\n']))
    assert turn.ended


@both_ways
@pytest.mark.parametrize(
    ("then", "timeout", "error"),
    [
        ("time.sleep(600)", 3, "Timeout: no answer within 3 s"),
        ("while True: os.write(1, b'x' * 65536)", 60, "OutputTooLarge: codex printed a line of more than 16 MiB"),
        ("while True: os.write(1, b'\\n' * 65536)", 60, "OutputTooLarge: codex printed more than 500,000 lines"),
        ("sys.exit(3)", 60, "AgentFailed: codex exited with code 3 before it finished its turn"),
    ],
)
async def test_it_is_ended_whole_and_its_log_is_kept(tmp_path, confined, then, timeout, error):
    mark = f"600.{uuid.uuid4().int % 10**9}"
    source = f"""
        import subprocess
        subprocess.Popen(["sleep", "{mark}"], start_new_session=True)
        emit(**{STARTED!r})
        emit(**{item("agent_message", text="Working on it")!r})
        {then}
    """
    program = stand_in(tmp_path, source)
    sandbox = await sandbox_hiding(tmp_path / "suite") if confined else UNCONFINED
    raised = await failure(tmp_path, program, timeout=timeout, sandbox=sandbox)
    assert type(raised) is (AgentTimeout if error.startswith("Timeout") else AgentError)
    assert str(raised).startswith(error)
    assert "[says] Working on it" in raised.log
    await eventually(lambda: not any(mark in (each.info["cmdline"] or []) for each in psutil.process_iter(["cmdline"])))


async def test_an_endless_stream_of_long_lines_is_a_flood_too(tmp_path):
    program = stand_in(tmp_path, "while True: os.write(1, b'x' * 60000 + b'\\n')")
    raised = await failure(tmp_path, program)
    assert "printed more than 128 MiB" in str(raised) and len(raised.log) <= MAX_LOG_CHARS


async def test_long_results_are_cut_and_no_call_is_lost(tmp_path):
    source = f"""
        for number in range(300):
            emit(type="item.completed", item=dict(
                type="command_execution", id=str(number), command=f"step {{number}}", aggregated_output="é" * 9000))
        emit(**{DONE!r})
    """
    answer = await run(tmp_path, stand_in(tmp_path, source))
    assert [call.args["command"] for call in answer.tool_calls] == [f"step {number}" for number in range(300)]
    assert len(answer.log) <= MAX_LOG_CHARS
    assert all(part in answer.log for part in ('"step 0"', "entries are left out", '"step 299"'))


async def test_an_answer_past_the_limit_keeps_what_it_cost(tmp_path):
    source = f"emit(type='item.completed', item=dict(type='agent_message', text='x' * 2**21))\nemit(**{DONE!r})"
    raised = await failure(tmp_path, stand_in(tmp_path, source))
    assert str(raised).startswith("OutputTooLarge") and raised.usage.input_tokens == 10


@pytest.mark.parametrize("agent", ADAPTERS)
async def test_exit_0_without_a_finished_turn_is_no_answer(tmp_path, agent):
    raised = await failure(tmp_path, stand_in(tmp_path, "print('Usage: try again')"), agent)
    assert type(raised) is AgentUnreachable
    assert str(raised).endswith("exited with code 0 before it finished its turn.\nUsage: try again")


async def test_an_error_from_which_it_recovered_is_none(tmp_path):
    events = [pi_message("error", "529"), {"type": "agent_end"}, pi_message("stop", "Fine"), {"type": "agent_end"}]
    assert (await run(tmp_path, replaying(tmp_path, events), "pi")).output == "Fine"


async def test_a_cases_history_is_told_to_an_agent_that_was_not_there(tmp_path):
    source = f"emit(type='item.completed', item=dict(type='agent_message', text=sys.stdin.read()))\nemit(**{DONE!r})"
    history = [Message(role="user", content="I am Ada"), Message(role="assistant", content="Hello")]
    answer = await run(tmp_path, stand_in(tmp_path, source), history=history)
    assert answer.output == "<user>\nI am Ada\n</user>\n\n<assistant>\nHello\n</assistant>\n\nhi"


async def test_a_session_id_cannot_become_an_option(tmp_path):
    source = f"""
        emit(type="thread.started", thread_id="--cd=/")
        emit(type="item.completed", item=dict(type="agent_message", text=json.dumps(sys.argv)))
        emit(**{DONE!r})
    """
    spec = {"agent": "codex", "model": "scripted/m", "bin": stand_in(tmp_path, source)}
    async with coding_agent(tmp_path, SETTINGS, **spec) as target, target.converse(trial_in(tmp_path)) as conversation:
        await conversation.send("one", [])
        assert "--cd=/" not in json.loads((await conversation.send("two", [])).output)
