"""From an OpenAPI document to a target, and from there to YAML."""

import pytest

from housecall.device.discovery.routes import path_prefix, read_routes
from housecall.protocol.suite.templates import names_in, variables_in
from housecall.suites.load import load_suite
from housecall.suites.write import starter_suite

BASE = "http://agent.invalid"
TEXT = {"type": "string"}


def record(*required, **fields):
    return {"type": "object", "properties": fields, "required": list(required)}


def read(takes, path="/chat", gives=None, root=None, **post):
    post["requestBody"] = {"content": {"application/json": {"schema": takes}}}
    post.setdefault("responses", {"200": {"content": {"application/json": {"schema": gives or {}}}}})
    return read_routes({"paths": {path: {"post": post}}} | (root or {}), BASE, None)


def target(*args, **keys):
    (only,) = read(*args, **keys).candidates
    return only.target


@pytest.mark.parametrize(
    ("takes", "body"),
    [
        *((record(**{key: TEXT}), {key: "{{input}}"}) for key in ("input", "prompt", "query", "question", "text")),
        (record(messages={"type": "array"}), {"messages": "{{messages}}"}),
        (record("query", prompt=TEXT, query=TEXT), {"query": "{{input}}"}),
        (record(input=record(question=TEXT)), {"input": {"question": "{{input}}"}}),
        (record(message=TEXT, history={"type": "array", "items": TEXT}), {"message": "{{input}}"}),
        (
            {"allOf": [record(message=TEXT), record(sessionId={"anyOf": [{"type": "null"}, TEXT]})]},
            {"message": "{{input}}", "sessionId": "{{conversation_id}}"},
        ),
        (
            record("k", "mode", query=TEXT, k={"type": "integer", "minimum": 3}, mode={"enum": ["fast"]}, more=TEXT),
            {"query": "{{input}}", "k": 3, "mode": "fast"},
        ),
    ],
)
def test_the_body_follows_the_schema(takes, body):
    assert target(takes).body == body


@pytest.mark.parametrize(
    ("gives", "paths"),
    [
        (TEXT, ("$", None)),
        (record(response_id=TEXT, reply=TEXT, documents={"type": "array"}), ("reply", "documents")),
        (record(messages={"type": "array", "items": record(content=TEXT)}), ("messages.-1.content", None)),
        (record(error=record(message=TEXT), output=TEXT), ("output", None)),
    ],
)
def test_the_answer_is_where_the_schema_says(gives, paths):
    found = target(record(message=TEXT), gives=gives)
    assert (found.response_path, found.context_path) == paths


def test_a_thread_in_the_path_and_a_bearer_token_are_filled():
    root = {"security": [{"a": []}], "components": {"securitySchemes": {"a": {"type": "http", "scheme": "bearer"}}}}
    found = target(record(message=TEXT), "/threads/{thread_id}/messages", root=root)
    assert found.url == BASE + "/threads/{{conversation_id}}/messages"
    assert found.headers == {"Authorization": "Bearer ${AGENT_TOKEN}"}


def test_an_input_in_the_query_is_sent_there():
    post = {"parameters": [{"in": "query", "name": "question", "required": True}]}
    (only,) = read_routes({"paths": {"/ask": {"post": post}}}, BASE, None).candidates
    assert only.target.url == BASE + "/ask?question={{input}}"


@pytest.mark.parametrize("path", ["/send-email", "/chat/feedback", "/users/{id}/chat", "@elsewhere.invalid/chat"])
def test_a_route_that_is_not_for_talking_is_no_candidate(path):
    assert read(record(message=TEXT), path).candidates == []


@pytest.mark.parametrize("odd", [None, 7, "x", [], [[]], {"$ref": "#/loop"}, {"$ref": 1}, {"$ref": "#/tree"}])
def test_a_wrong_or_endless_document_never_makes_a_route_unaccounted_for(odd):
    tree = {"$ref": "#/tree"}
    root = {"loop": {"$ref": "#/loop"}, "tree": record("a", a=tree, b=tree) | {"allOf": [tree] * 9}}
    root |= {"components": odd, "security": odd, "servers": odd}
    field = dict.fromkeys(["type", "items", "properties", "required", "enum", "anyOf", "minimum", "format"], odd)
    for takes in (odd, record("x", message=TEXT, x=odd), record("x", message=TEXT, x=field, history=field)):
        found = read(takes, gives=takes, root=root, parameters=[odd])
        assert len(found.candidates + found.passed_over) == 1
    assert path_prefix(root) == ""


@pytest.mark.parametrize(
    "text",
    ["a\nstart: touch x", "${OPENAI_API_KEY}", "{{metadata.x}}", "007", "true", "<<", "*a #b", "\x1b\x85\u2028'\""],
)
def test_a_documents_text_stays_text(text, tmp_path):
    takes = record(text, "x", message=TEXT, x=TEXT | {"default": text}, **{text: TEXT})
    parameters = [{"in": "query", "name": text, "required": True, "schema": {"default": text}}]
    path = "/chat" if "{" in text else f"/{text}/chat"
    found = target(takes, path, parameters=parameters)
    assert (names_in(found.templates()), variables_in(found.templates())) == ({"input"}, set())
    assert text in found.body
    (tmp_path / "s.yaml").write_text(starter_suite("s", found, None))
    assert load_suite(tmp_path / "s.yaml").runs[0].target == found
