"""What a route wants outside its body: in its path, its query and its headers, credentials included."""

import re
from typing import Any
from urllib.parse import quote

from housecall.device.discovery.bodies import (
    CONVERSATION,
    CONVERSATION_WORDS,
    INPUT,
    INPUT_WORDS,
    VAGUE_WORDS,
    BodyReader,
)
from housecall.device.discovery.candidates import BEARER, Unfit
from housecall.device.discovery.schemas import Document, listed, mapping
from housecall.protocol.text import as_text
from housecall.targets.http.hints import word


class Parameters:
    """Every variable that it names starts with AGENT_, so a document cannot ask for another of the user's keys."""

    def __init__(self, document: Document, path: str, item: dict[str, Any], reader: BodyReader) -> None:
        self._document = document
        self._path = path
        self._post: dict[str, Any] = item["post"]
        self._reader = reader
        written = listed(item.get("parameters")) + listed(self._post.get("parameters"))
        self._parameters = [document.resolve(parameter) for parameter in written]

    def placed(self, place: str) -> dict[str, dict[str, Any]]:
        return {str(one.get("name")): one for one in self._parameters if one.get("in") == place}

    def filled_path(self) -> str:
        parts = re.split(r"\{([^{}/]+)\}", self._path)
        if any(word(name) not in CONVERSATION_WORDS for name in parts[1::2]):
            raise Unfit("its path needs a value that only you know")
        return CONVERSATION.join(quote(part, safe="/:@") for part in parts[::2])

    def input_in_query(self) -> str | None:
        words = INPUT_WORDS + (VAGUE_WORDS if self._reader.vague else ())
        return next((name for name in self.placed("query") if word(name) in words), None)

    def query(self, *, carries_input: bool) -> str:
        pairs = {}
        for name, parameter in self.placed("query").items():
            if carries_input and name == self.input_in_query():
                pairs[name] = INPUT
            elif word(name) in CONVERSATION_WORDS:
                pairs[name] = CONVERSATION
            elif parameter.get("required"):
                value = self._reader.value(name, self._document.schema(parameter.get("schema")))
                pairs[name] = value if value == CONVERSATION else quote(as_text(value), safe="")
        for scheme in self._schemes():
            if scheme.get("in") == "query":
                pairs[str(scheme.get("name"))] = "${AGENT_API_KEY}"
        return "?" + "&".join(f"{quote(name, safe='')}={value}" for name, value in pairs.items()) if pairs else ""

    def _schemes(self) -> list[dict[str, Any]]:
        root = self._document.root
        ways = listed(self._post.get("security", root.get("security")))
        known = mapping(mapping(root.get("components")).get("securitySchemes") or root.get("securityDefinitions"))
        return [self._document.resolve(known.get(name)) for name in mapping(ways[0])] if ways and all(ways) else []

    def headers(self) -> dict[str, str]:
        headers = {}
        for name, parameter in self.placed("header").items():
            bare = word(name.lower().removeprefix("x-"))
            if bare in CONVERSATION_WORDS:
                headers[name] = CONVERSATION
            elif parameter.get("required") and bare == "authorization":
                headers |= BEARER
            elif parameter.get("required"):
                headers[name] = "${AGENT_" + re.sub("[^A-Z0-9]", "_", name.upper().removeprefix("X-")) + "}"
        for scheme in self._schemes():
            if "basic" in (scheme.get("type"), str(scheme.get("scheme")).lower()):
                headers["Authorization"] = "Basic ${AGENT_BASIC_AUTH}"
            elif scheme.get("type") != "apiKey":
                headers |= BEARER
            elif scheme.get("in") == "header":
                headers[str(scheme.get("name"))] = "${AGENT_API_KEY}"
            elif scheme.get("in") == "cookie":
                headers["Cookie"] = quote(str(scheme.get("name")), safe="") + "=${AGENT_API_KEY}"
        return headers
