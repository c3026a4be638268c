"""Turn the routes of an OpenAPI document into targets."""

import re
from typing import Any
from urllib.parse import urlsplit

from housecall.device.discovery.candidates import Candidate, Findings, NotAnAgentRoute
from housecall.device.discovery.openapi import (
    BodyReader,
    Document,
    Parameters,
    Schema,
    answer_paths,
    is_name,
    listed,
    mapping,
)
from housecall.protocol.suite.http_target import SHAPES_WITH, HttpTarget, Shape
from housecall.protocol.text import clip
from housecall.targets.http.answer_detection import word
from housecall.targets.http.protocols.housecall import DEFAULT_BODY

_FORM = "application/x-www-form-urlencoded"
_AGENT_WORDS = frozenset(
    "agent agents answer ask assistant bot chat chatbot complete completions converse generate invoke message "  # noqa: SIM905
    "messages predict prompt qa query question rag reply respond run runs stream talk".split()
)
# A route whose name ends in one of these takes text too, and a case sent there would do harm or mean nothing.
_OTHER_WORDS = frozenset(
    "add batch broadcast cancel clear comment comments contact delete documents email embed embeddings exec "  # noqa: SIM905
    "feedback graphql import index ingest log login logs mail moderations notify rate register remove reset "
    "signup sms sql title tokenize train update upload webhook".split()
)
# A route is one of these protocols' if its path ends so, and it takes these fields.
_PROTOCOLS: dict[Shape, tuple[str, set[str]]] = {
    "ag-ui": ("", {"threadid", "runid", "messages"}),
    "responses": ("/v1/responses", {"input"}),
    "anthropic": ("/v1/messages", {"messages", "maxtokens"}),
}
_USUAL_ENDS = ("/responses", "/mcp", "/ag-ui", "/agui")
_MAX_ROUTES = 500


def path_prefix(root: dict[str, Any]) -> str:
    """What the document puts before each path. The host that it names is never used."""
    servers = listed(root.get("servers"))
    try:
        prefix = urlsplit(str(mapping(servers[0]).get("url", "") if servers else root.get("basePath", ""))).path
    except ValueError:
        return ""
    return prefix.rstrip("/") if re.fullmatch(r"(/\w[\w.-]*)*/?", prefix, re.ASCII) else ""


def read_routes(root: dict[str, Any], base: str, model: str | None) -> Findings:
    findings = Findings()
    for path, item in list(mapping(root.get("paths")).items())[:_MAX_ROUTES]:
        if path.startswith("/") and isinstance(mapping(item).get("post"), dict):
            try:
                findings.candidates.append(_Route(root, path, item).candidate(base, model))
            except NotAnAgentRoute as unfit:
                findings.pass_over(base + clip(path, 200), str(unfit))
            except ValueError:
                findings.pass_over(base + clip(path, 200), "its description makes no valid target")
    return findings


class _Route:
    def __init__(self, root: dict[str, Any], path: str, item: dict[str, Any]) -> None:
        self._document = Document(root)
        self._path = path
        self._post: dict[str, Any] = item["post"]
        steps = [step for step in path.split("/") if step and "{" not in step] or [""]
        self._name = set(re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", steps[-1]).lower()))
        self._agentlike = bool(self._name & _AGENT_WORDS)
        self._reader = BodyReader(vague=self._agentlike)
        self._parameters = Parameters(self._document, path, item, self._reader)

    def candidate(self, base: str, model: str | None) -> Candidate:
        if self._name & _OTHER_WORDS:
            raise NotAnAgentRoute("its name says that it does something else")
        if self._post.get("deprecated") is True:
            raise NotAnAgentRoute("it is deprecated")
        if not self._agentlike and mapping(self._post.get("responses")).keys() & {"201", "202", "204"}:
            raise NotAnAgentRoute("it stores what it is sent, and gives no answer")
        keys: dict[str, Any] = {"url": base + self._parameters.filled_path(), "headers": self._parameters.headers()}
        if self._path.rstrip("/").endswith("/chat/completions"):
            keys |= self._openai(model)
            takes, sure, answer_known = "OpenAI's chat completions", True, True
        elif shape := self._protocol():
            keys |= {
                "shape": shape,
                "body": None,
                "model": self._model(model) if shape in SHAPES_WITH["model"] else None,
            }
            takes, sure, answer_known = "this protocol's fields", True, True
        else:
            body, paths = self._body(keys["headers"]), self._answer()
            keys |= {key: path for key, path in paths.items() if key != f"{path}_path"}  # not the defaults
            keys["body"] = None if body == DEFAULT_BODY else body
            field = self._reader.takes or self._parameters.input_in_query()
            takes = f'"{clip(field, 40)}"' if field else "a body that it does not describe"
            sure, answer_known = self._agentlike and bool(field), bool(paths)
        keys["url"] += self._parameters.query(carries_input=keys["body"] == {})
        keys["headers"] = keys["headers"] or None
        made_up = ", ".join(clip(name, 40) for name in self._reader.made_up[:10])
        return Candidate(
            HttpTarget.model_validate({key: value for key, value in keys.items() if value is not None}),
            f"its OpenAPI document says that it takes {takes}",
            sure=sure,
            streams="stream" in self._name,
            answer_known=answer_known,
            model=model,
            notes=(f"The agent requires {made_up}, so the target has made-up values there.",) if made_up else (),
        )

    def _content(self) -> dict[str, Any]:
        if in_swagger := list(self._parameters.placed("body").values()):
            return {"application/json": in_swagger[0]}
        return mapping(self._document.resolve(self._post.get("requestBody")).get("content"))

    def _body(self, headers: dict[str, str]) -> dict[str, Any] | None:
        """None is the default body, for a route that reads its request itself and so declares none."""
        content = self._content()
        kind = next((kind for kind in content if "json" in kind), _FORM if _FORM in content else None)
        if content and not kind:
            raise NotAnAgentRoute("it takes neither JSON nor a form")
        schema = self._document.schema(mapping(content.get(kind or "")).get("schema"))
        if kind == _FORM:
            headers["Content-Type"] = _FORM
        if body := self._reader.read(schema):
            return body
        if not schema.names and self._parameters.input_in_query():
            return {}
        if not schema.names and (self._agentlike or self._path == "/" or self._path.endswith(_USUAL_ENDS)):
            return None
        raise NotAnAgentRoute(f"it takes no message, only: {clip(', '.join(schema.names), 100) or 'nothing'}")

    def _schema(self) -> Schema:
        return self._document.schema(mapping(self._content().get("application/json")).get("schema"))

    def _protocol(self) -> Shape | None:
        path, fields = self._path.rstrip("/"), set(map(word, self._schema().names))
        return next(
            (shape for shape, (end, needs) in _PROTOCOLS.items() if path.endswith(end) and needs <= fields), None
        )

    def _model(self, listed_first: str | None) -> str | None:
        written = self._schema().field("model").keys
        names = [written.get("default"), written.get("const"), *listed(written.get("enum")), listed_first]
        return next(filter(is_name, names), None)

    def _openai(self, model: str | None) -> dict[str, Any]:
        body = self._reader.complete(self._schema(), {"model": None, "messages": "{{messages}}"})
        return {
            "shape": "openai",
            "model": self._model(model),
            "body": {key: value for key, value in body.items() if key not in ("model", "messages")} or None,
        }

    def _answer(self) -> dict[str, str]:
        responses = mapping(self._post.get("responses"))
        reply = self._document.resolve(responses.get("200") or responses.get("201"))
        described = mapping(reply.get("content")).get("application/json", reply)  # Swagger 2 has no "content"
        return answer_paths(self._document.schema(mapping(described).get("schema")))
