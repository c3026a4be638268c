import asyncio

import pytest

from housecall.protocol.limits import MIB
from housecall.protocol.suite.cases import Message
from housecall.protocol.suite.targets import PythonTarget
from housecall.protocol.text import CUT
from housecall.targets.base import AgentError, AgentTimeout, AgentUnreachable, WrongShape
from housecall.targets.python import PythonAgent
from tests.runner.system.processes.support import ask, eventually, pool_in, trial_in

# Answers with the value of the expression that it is sent, so that one child shows many behaviours.
EVALUATOR = """
    import asyncio, ctypes, dataclasses, enum, multiprocessing, os, resource, subprocess, sys, time
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    @dataclasses.dataclass
    class Point:
        x: int
        tags: tuple

    class Colour(enum.Enum):
        RED = "red"

    def model():
        import datetime, pydantic
        return pydantic.create_model("Day", on=(datetime.date, ...))(on="2024-01-02")

    async def pieces():
        yield "a"
        yield "b"

    async def loop_id():
        asyncio.get_running_loop().calls = getattr(asyncio.get_running_loop(), "calls", 0) + 1
        return asyncio.get_running_loop().calls

    def double(n):
        return 2 * n

    def in_processes(method):
        with multiprocessing.get_context(method).Pool(1) as processes:
            return processes.map(double, [1, 2])

    def cycle():
        items = []
        items.append(items)
        return items

    def fail(message):
        raise ValueError(message)

    def reply(message):
        return eval(message)
"""


def agent_in(pool):
    return PythonAgent(PythonTarget(function="agent:reply"), pool)


@pytest.fixture
async def evaluate(tmp_path):
    async with pool_in(tmp_path, {"agent.py": EVALUATOR}, env={"HOUSECALL_API_KEY": "key"}) as pool:
        yield lambda expression, **trial: ask(agent_in(pool), trial_in(tmp_path, **trial), expression)


async def error_of(answering, kinds=(AgentError, WrongShape)):
    with pytest.raises(AgentError) as raised:
        await answering
    assert type(raised.value) in kinds
    return str(raised.value)


async def test_whatever_stands_for_text_or_json_is_an_answer(evaluate):
    answers = {
        "''": "",
        "False": False,
        "{'a': (1, 2.5, None), 7: Colour.RED}": {"a": [1, 2.5, None], "7": "red"},
        "Point(1, ('x',))": {"x": 1, "tags": ["x"]},
        "[model()]": [{"on": "2024-01-02"}],
        "(word for word in ['a', '', 'b'])": "ab",
        "pieces()": "ab",
        r"'\ud83d \x00 😀'": "\ufffd \x00 😀",
        f"'\\x01' * {MIB}": "\x01" * MIB,
        "list(range(19_999))": list(range(19_999)),
        "os.environ.get('HOUSECALL_API_KEY', 'no key')": "no key",
    }
    assert [sent for sent, answer in answers.items() if (await evaluate(sent)).output != answer] == []


async def test_an_envelope_carries_tool_calls_and_usage(evaluate):
    events = [{"role": "tool_call", "tool_name": "refund", "tool_args": {"order": "7"}}]
    answer = await evaluate(f"dict(response='done', events={events}, usage={{'prompt_tokens': 3}}, debug=object())")
    assert (answer.output, answer.usage.input_tokens) == ("done", 3)
    assert [(call.name, call.args) for call in answer.tool_calls] == [("refund", {"order": "7"})]


async def test_a_wrong_answer_is_named_and_the_child_serves_on(evaluate):
    reasons = {
        "None": "WrongShape: agent:reply returned None.",
        "{'response': None}": 'WrongShape: agent:reply returned None as its "response"',
        "{'a': [{1}]}": "WrongShape: it returned a value of type set at a.0, which is not JSON",
        "b'x'": "WrongShape: it returned a value of type bytes",
        "float('nan')": "WrongShape: it returned the number nan",
        "10 ** 5000": "WrongShape: it returned an integer",
        "iter([1])": "WrongShape: it yielded a value of type int",
        "{'response': 'x', 'events': 3}": 'WrongShape: "events" or "tool_calls" must be a list',
        f"'x' * {50 * MIB}": "OutputTooLarge: the answer has more than 1 MiB",
        f"'€' * {MIB // 2}": "OutputTooLarge: the answer has more than 1 MiB",
        "iter(lambda: 'x' * 1000, None)": "OutputTooLarge: the answer has more than 1 MiB",
        "[0] * 20_000": "OutputTooLarge: the answer has more than 20,000 JSON values",
        "cycle()": "OutputTooLarge: the answer has JSON nested deeper than 32",
        "exec('raise KeyboardInterrupt')": "KeyboardInterrupt",
        "exec('raise asyncio.CancelledError')": "CancelledError",
        "input()": "EOFError",
    }
    pid = (await evaluate("os.getpid()")).output
    assert {sent: (await error_of(evaluate(sent)))[: len(reason)] for sent, reason in reasons.items()} == reasons
    assert (await evaluate("os.getpid()")).output == pid


async def test_an_exception_shows_its_type_message_and_the_users_frames_alone(evaluate):
    error = await error_of(evaluate("fail('no such order')"))
    assert error.startswith("ValueError: no such order\n  agent.py:")
    assert error.endswith(" in fail\n    raise ValueError(message)")
    assert "serving.py" not in error
    long = (await error_of(evaluate("fail('x' * 10**7)"))).split("\n")[0]
    assert long.endswith("x" + CUT) and len(long) < 2000


@pytest.mark.parametrize(
    ("expression", "reason"),
    [
        ("sys.exit(3)", "SystemExit: it called sys.exit(3)."),
        ("print('last words') or os._exit(0)", "Crashed: the Python process exited with code 0.\nlast words"),
        ("ctypes.string_at(0)", "Crashed: the Python process was killed by SIGSEGV."),
        ("os._exit(1) if os.fork() else time.sleep(600)", "Crashed: the Python process exited with code 1."),
    ],
)
async def test_a_crash_costs_that_trial_only(evaluate, expression, reason):
    await evaluate("print('from an earlier trial', file=sys.stderr) or 1")
    error = await error_of(evaluate(expression))
    assert error.startswith(reason)
    assert "earlier trial" not in error
    assert (await evaluate("'fine'")).output == "fine"


async def test_a_hang_costs_that_trial_only(evaluate):
    hung = error_of(evaluate("time.sleep(600)", timeout=0.3), [AgentTimeout])
    error, beside = await asyncio.gather(hung, evaluate("'beside'"))
    assert error.startswith("Timeout: no answer within 0.3 s")
    assert (beside.output, (await evaluate("'after'")).output) == ("beside", "after")


async def test_printing_reading_and_forking_cannot_disturb_the_talk(evaluate):
    for noise in [
        r"print('{}\n\ud83d' * 100_000)",
        r"os.write(1, b'\0\0\0\2{}')",
        "sys.stdin.read()",
        "subprocess.run('cat; echo x', shell=True)",
        "os.fork()",
        "os.close(1)",
    ]:
        assert (await evaluate(f"[{noise}, {noise!r}][1]")).output == noise


async def test_async_functions_share_one_loop_even_beside_asyncio_run(evaluate):
    calls = ["loop_id()", "asyncio.run(loop_id())", "loop_id()"]
    assert [(await evaluate(call)).output for call in calls] == [1, 1, 2]


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
async def test_multiprocessing_works(evaluate, method):
    assert (await evaluate(f"in_processes({method!r})")).output == [2, 4]


async def test_a_trial_keeps_its_child_and_is_given_what_it_names(tmp_path):
    source = """
        import os
        async def reply(message, history, *, conversation_id, metadata):
            return [os.getpid(), message, history, conversation_id, metadata]
    """
    trial = trial_in(tmp_path, metadata={"plan": "pro"})
    async with pool_in(tmp_path, {"agent.py": source}) as pool, agent_in(pool).converse(trial) as conversation:
        first = await conversation.send("one", [])
        other = await ask(agent_in(pool), trial_in(tmp_path))
        second = await conversation.send({"n": 2}, [Message(role="user", content="one")])
    history = [{"role": "user", "content": "one"}]
    assert second.output == [first.output[0], {"n": 2}, history, trial.conversation_id, {"plan": "pro"}]
    assert other.output[0] != first.output[0]


async def test_importing_does_not_count_against_the_timeout_or_the_seconds(tmp_path):
    source = """
        import os, time
        open("importing", "w").close()
        while not os.path.exists("go"):
            time.sleep(0.01)
        def reply(message): return "in time"
    """
    async with pool_in(tmp_path, {"agent.py": source}) as pool:
        answering = asyncio.create_task(ask(agent_in(pool), trial_in(tmp_path, timeout=1)))
        await eventually((tmp_path / "importing").exists)
        assert not (await asyncio.wait([answering], timeout=1.1))[0]
        (tmp_path / "go").touch()
        answer = await answering
    assert answer.output == "in time"
    assert answer.seconds < 1


async def test_a_function_that_no_longer_imports_was_never_reached(tmp_path):
    async with pool_in(tmp_path, {"agent.py": "raise RuntimeError('half saved')"}) as pool:
        asks = [ask(agent_in(pool), trial_in(tmp_path)) for _ in range(3)]
        errors = await asyncio.gather(*asks, return_exceptions=True)
    assert [(type(error), "half saved" in str(error)) for error in errors] == [(AgentUnreachable, True)] * 3
