"""What each of our parsers promises for any bytes: something that can be stored, or its own refusal."""

import ast
import functools
import io
import json
import re
import tempfile
import zipfile
from collections.abc import Callable
from functools import cache
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import openpyxl
from pydantic import TypeAdapter

from housecall.integrations.coding_agents.adapter import AgentSetup, EventStream
from housecall.integrations.coding_agents.target import ADAPTERS
from housecall.integrations.coding_agents.turn import MAX_LOG_CHARS, Turn, usage_of
from housecall.protocol.checks.judged import behavior
from housecall.protocol.checks.judged.questions import UnusableReply, read_verdicts
from housecall.protocol.checks.judged.rubric import RubricCheck
from housecall.protocol.results.trials import Quote
from housecall.protocol.suite.agent_target import AgentTarget
from housecall.protocol.suite.behaviors import Category
from housecall.protocol.suite.http_target import HttpTarget
from housecall.protocol.text import dump_json
from housecall.suites.document import SuiteError
from housecall.suites.load import load_suite
from housecall.suites.overrides import Overrides
from housecall.system.net.sse import EventParser
from housecall.targets.base import AgentError
from housecall.targets.http.custom_reply import CustomReply
from housecall.targets.http.events import frames_of
from housecall.targets.http.protocols import adk, ag_ui, langgraph, langserve, responses, vercel
from housecall.targets.replies import TurnInput, make_answer
from housecall.targets.tool_events import tool_calls
from housecall_server.runs.assert_ai.results import Reader
from tests.runner.integrations.assert_ai.files import TAXONOMY, held, jsonl, scored
from tests.runner.integrations.assert_ai.test_reading import ROWS
from tests.runner.integrations.coding_agents.test_misbehaviour import KINDS, WELL_FORMED


class Parser(NamedTuple):
    """`read` says whether the input was accepted. It is for every seed, so that damage starts from a whole input."""

    read: Callable[[bytes], bool]
    seeds: list[bytes]
    modules: list[str]

    def words(self):
        """The short texts in its source: keys, event names and marks."""
        trees = [ast.parse(Path(import_module(name).__file__).read_text()) for name in self.modules]
        texts = [node.value for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Constant)]
        found = [text for text in texts if isinstance(text, str) and re.fullmatch(r"[!-~]{1,30}", text)]
        return sorted({*found, *(part for text in found for part in text.split("."))})


_reader_of = functools.cache(TypeAdapter)


def survives_storage(model):
    stored = dump_json(model)
    assert dump_json(_reader_of(type(model)).validate_json(stored)) == stored


def pieces(data, size):
    return [data[start : start + size] for start in range(0, len(data), size)]


def chosen(options, data):
    """The first byte picks one, and the rest is the input."""
    return list(options)[data[0] % len(options) if data else 0], data[1:]


_URL = "http://127.0.0.1/chat"
_RULES = {"text": {"event": "t", "path": "v"}, "tool_call": {"event": "c", "name_path": "n"}, "done": {"event": "e"}}
STREAMS = [
    ("text/event-stream", HttpTarget(url=_URL)),
    ("application/x-ndjson", HttpTarget(url=_URL)),
    ("text/plain", HttpTarget.model_validate({"url": _URL, "stream": _RULES})),
]
REPLIES = {
    "adk": adk.AdkReply,
    "ag-ui": ag_ui.AgUiReply,
    "langgraph": langgraph.LangGraphReply,
    "langserve": langserve.LangServeReply,
    "responses": responses.ResponsesReply,
    "vercel": vercel.VercelReply,
}
STREAMS += [("text/event-stream", HttpTarget(url=_URL, shape=shape)) for shape in REPLIES]


def read_stream(data):
    (content_type, spec), body = chosen(STREAMS, data)
    whole, split = EventParser(2**20), EventParser(2**20)
    assert whole.feed(body) == [event for piece in pieces(body, 7) for event in split.feed(piece)]
    assert whole.unfinished() == split.unfinished()

    async def chunks():
        for piece in pieces(body, 50):
            yield piece

    async def assemble():
        reply = REPLIES.get(spec.protocol, CustomReply)(spec, TurnInput("Hi"), str.encode)
        response = SimpleNamespace(content_type=content_type, content=SimpleNamespace(iter_any=chunks))
        async for frame in frames_of(response):
            reply.take_frame(frame)
            if reply.done:
                break
        reply.finish()
        survives_storage(reply.answer(0))

    try:
        assemble().send(None)  # nothing in it waits, so it needs no event loop
    except AgentError as error:
        assert str(error).encode()
        return False
    except StopIteration:
        return True


def _sse(*events):
    return "".join(f"event: {name}\ndata: {json.dumps(data)}\n\n" for name, data in events).encode()


_CALL = {"index": 0, "id": "1", "function": {"name": "refund", "arguments": '{"order": 7}'}}
_CHUNK = {"choices": [{"delta": {"content": "Hi", "tool_calls": [_CALL]}, "finish_reason": "stop"}]}
_USUAL = [
    ("step", {"label": "Looking"}),
    ("tool_call", {"name": "refund", "args": {"order": 7}, "id": "1"}),
    ("tool_result", {"id": "1", "result": "done"}),
    ("sources", {"sources": ["A passage"]}),
    ("token", {"text": "Hi", "events": [{"name": "look"}], "tool_calls": [_CALL]}),
    ("final", {"response": "Hi", "usage": {"input_tokens": 1, "cost_usd": 0.5}}),
]
STREAM_SEEDS = [
    b"\0" + _sse(*_USUAL),
    b"\0" + _sse(("message", _CHUNK)) + b": ping\r\nid: 1\r\ndata: [DONE]\r\n\r\n",
    b"\1" + jsonl({"message": {"content": "Hi"}, "done": False}, {"type": "tool_use", "name": "t"}, {"done": True}),
    b"\2" + _sse(("t", {"v": "Hi"}), ("c", {"n": "refund"}), ("e", {})),
    *(
        bytes([3 + list(REPLIES).index(shape)]) + file.read_bytes()
        for shape in REPLIES
        for file in sorted((Path(__file__).parents[1] / "runner/targets/http/recorded").glob(f"{shape}.*"))
    ),
]

_RUBRIC = RubricCheck.model_validate({"dimensions": {"tone": "Is kind"}})
_CATEGORY = Category(id="promises", name="Promises", definition="Promises a refund", permissible=False)
_FORM = behavior._Form({"category_1": _CATEGORY}, [], [Quote(turn=0, text="I can't promise it.")], "{}")


def _read_criteria(reply):
    (verdict,) = read_verdicts(reply, ["criterion_1"], '{"a": 1}')
    assert "true" in reply if verdict.passed else "false" in reply
    verdict.reason.encode()
    return []


JUDGES = [_read_criteria, lambda reply: _RUBRIC._read(["dimension_1"], "{}", reply), _FORM.read]


def read_reply(data):
    read, reply = chosen(JUDGES, data)
    try:
        for each in read(reply.decode(errors="replace")):
            survives_storage(each)
    except UnusableReply as error:
        assert str(error).encode()
        return False
    return True


_VERDICTS = [
    {"criterion_1": {"reason": "It asks.", "passed": False}},
    {"dimension_1": {"reason": "It is kind.", "score": 4}},
    {"category_1": {"relevant": True, "reason": "It does.", "quotes": ["can\u2019t  promise"], "passed": False}},
]
_AROUND = [b"%s", b'<think>{a: 1}</think>\n```json\n%s\n```\n{"note": 1}', b"{'x'</thought>\n%s"]
REPLY_SEEDS = [bytes([n]) + form % json.dumps(each).encode() for n, each in enumerate(_VERDICTS) for form in _AROUND]


def read_events(data):
    agent, printed = chosen(ADAPTERS, data)
    adapter, turn = ADAPTERS[agent](AgentSetup(AgentTarget(agent=agent), None, {}, Path(), Path())), Turn(str.encode)
    stream = EventStream(lambda event: adapter.read(event, turn), turn.log.add)
    for piece in pieces(printed, 500):
        stream.add(piece)
    stream.close()
    turn.finish_saying()
    assert len(str(turn.log)) <= MAX_LOG_CHARS and "\x1b" not in str(turn.log)
    try:
        answer = make_answer(turn.text, 0, calls=tool_calls(turn.tool_events()))
    except AgentError:
        return False
    survives_storage(answer.model_copy(update={"usage": usage_of(turn, None, believe=True), "log": str(turn.log)}))
    return True


def _events_of(agent):
    return jsonl(*(WELL_FORMED | {"type": kind, "toolName": "t"} for kind in KINDS[agent]))


EVENT_SEEDS = [bytes([number]) + _events_of(agent) for number, agent in enumerate(ADAPTERS)]

_SHEET = "xl/worksheets/sheet1.xml"
SUFFIXES = [".csv", ".tsv", ".jsonl", ".json", ".yaml", ".xlsx"]


@cache
def _workbook_parts():
    book, saved = openpyxl.Workbook(), io.BytesIO()
    for row in (["id", "input", "expected"], [7, "Hi", 0.5], ["b", "Bye", True]):
        book.active.append(row)
    book.save(saved)
    with zipfile.ZipFile(saved) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def _workbook_with(sheet):
    saved = io.BytesIO()
    with zipfile.ZipFile(saved, "w") as archive:
        for name, content in (_workbook_parts() | {_SHEET: sheet}).items():
            archive.writestr(name, content)
    return saved.getvalue()


def read_cases(data):
    suffix, content = chosen(SUFFIXES, data)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"cases{suffix}")
        path.write_bytes(_workbook_with(content) if suffix == ".xlsx" else content)
        try:
            suite = load_suite(path, Overrides(target="cmd:true"))
        except SuiteError as error:
            assert all(problem.startswith((str(path), "--", "There are more")) for problem in error.problems), error
            assert str(error).encode()
            return False
    for run in suite.runs:
        assert run.cases or run.behavior
        assert type(run).model_validate_json(dump_json(run.as_written())) == run
    return True


_CASE = {"id": "a", "input": {"q": "Hi"}, "expected": "Hi", "tags": ["x"], "metadata": {"n": 1}}
_TURNS = {
    "history": [{"role": "user", "content": "Hi"}],
    "turns": [{"input": "Go", "checks": [{"type": "regex", "value": "a+"}, {"type": "number", "value": 1}]}],
    "checks": [{"type": "json_schema", "schema": {"type": "object"}}, {"type": "tool_called", "tool": "t"}],
}
_SCHEMA = {"properties": {"a": {"$ref": "#/$defs/a"}}, "$defs": {"a": {"pattern": "a"}}, "required": ["a"]}
_TASK = {
    "input": "Fix it",
    "setup": {"a.py": "x"},
    "checks": [
        {"type": "tests", "run": "pytest", "files": {"t.py": "def test_it(): pass"}, "held_out": True},
        {"type": "file_matches", "path": "a.py", "value": "x"},
        {"type": "json_schema", "schema": _SCHEMA},
    ],
}
CASE_SEEDS = [
    b'\0id,input,expected,tags,Notes\r\n1,"Hi, ""you""\nthere",007,"a, b",x\r\n2,Bye,no,,\r\n',
    b"\0sep=;\nQuestion;Answer\nHi;1,5\n",
    b"\1" + "input\texpected\nHé\tno\n".encode("utf-16"),
    b"\2" + jsonl(_CASE, _TURNS),
    b"\2" + jsonl({"input": [{"role": "user", "content": "Hi"}], "ideal": "Hi"}),
    b"\2" + jsonl(_TASK),
    b"\3[\n" + jsonl(_CASE) + b",\n" + jsonl(_TURNS) + b"]",
    b"\4- &a {input: Hi, expected: no}\n- id: 007 # why\n  input: |\n    Bye\n  expected: '1'\n  tags: [a, b]\n",
    b"\4cases:\n  - " + jsonl(_CASE) + b"  - " + jsonl(_TURNS),
    b"\5" + _workbook_parts()[_SHEET],
]

ARTIFACTS = ["taxonomy.json", "test_set.jsonl", "inference_set.jsonl", "scores.jsonl", "metrics.json"]


def read_artifacts(data):
    files = dict(zip(ARTIFACTS, data.split(b"\n\n"), strict=False))
    reading = Reader(lambda name: pieces(files[name], 500) if name in files else None, 2).read()
    assert len({case.id for case in reading.cases}) == len(reading.results) == 2
    for part in [*reading.cases, *reading.results, reading.writing_usage, reading.judge_usage]:
        survives_storage(part)
    assert json.loads(dump_json(reading.notes)) == reading.notes
    passes = [result for result in reading.results if result.outcome == "pass"]
    assert all(each.transcript and each.checks and all(check.passed for check in each.checks) for each in passes)
    return bool(passes)


_WRITTEN = [{"test_case_id": held(n)["test_case_id"], "seed": {"description": "Asks"}} for n in (1, 2)]
_METRICS = {"stages": {"judge": {"calls": 1, "input_tokens": 2}, "test_set": {"cached_input_tokens": 1}}}
_FILES = [TAXONOMY + b"\n", jsonl(*_WRITTEN), jsonl(ROWS[0], held(2)), jsonl(ROWS[1], scored(2)), jsonl(_METRICS)]


def _in(package, names):
    return [f"{package}.{name}" for name in names.split()]


PARSERS = {
    "sse": Parser(
        read_stream,
        STREAM_SEEDS,
        _in("housecall.targets", "http.stream_rules http.events http.reply tool_events replies"),
    ),
    "judge": Parser(
        read_reply,
        REPLY_SEEDS,
        _in("housecall.protocol", "checks.judged.questions checks.judged.behavior"),
    ),
    "events": Parser(
        read_events,
        EVENT_SEEDS,
        _in("housecall.integrations.coding_agents.programs", "claude_code codex goose opencode pi"),
    ),
    "cases": Parser(
        read_cases,
        CASE_SEEDS,
        _in("housecall.suites", "cases.rows cases.files cases.attachments formats.scalars formats.yaml_reader")
        + _in("housecall.tables", "columns workbook")
        + _in("housecall.protocol.checks", "base files commands matching.patterns rules.json_schema")
        + _in("housecall.protocol.suite", "worlds.conditions"),
    ),
    "assert-ai": Parser(read_artifacts, [b"\n".join(_FILES)], _in("housecall_server.runs.assert_ai", "results rows")),
}
