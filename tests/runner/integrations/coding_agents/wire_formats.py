"""How the scripted streaming model reads a request and writes its events, in each of three formats."""

import json

INPUT, CACHED, OUTPUT = 100, 30, 20


def _text(content):
    if isinstance(content, list):
        return "\n".join(part.get("text", "") for part in content)
    return content or ""


class ChatCompletions:
    def messages(self, body):
        for message in body["messages"]:
            role = {"tool": "result", "developer": "system"}.get(message["role"], message["role"])
            yield role, _text(message.get("content"))
            for call in message.get("tool_calls") or []:
                yield "call", call["function"]["name"]

    def tools(self, body):
        return (tool["function"]["name"] for tool in body.get("tools", []))

    def say(self, number, text):
        return self._events(number, {"content": text}, "stop")

    def call(self, number, name, args):
        function = {"name": name, "arguments": json.dumps(args)}
        call = {"index": 0, "id": f"call_{number}", "type": "function", "function": function}
        return self._events(number, {"tool_calls": [call]}, "tool_calls")

    def _events(self, number, delta, reason):
        chunk = {"id": f"chat_{number}", "object": "chat.completion.chunk", "created": 1, "model": "scripted"}
        usage = {"prompt_tokens": INPUT, "completion_tokens": OUTPUT, "total_tokens": INPUT + OUTPUT}
        yield chunk | {"choices": [{"index": 0, "delta": {"role": "assistant", **delta}, "finish_reason": None}]}
        yield chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]}
        yield chunk | {"choices": [], "usage": usage | {"prompt_tokens_details": {"cached_tokens": CACHED}}}
        yield "[DONE]"


class Responses:
    def messages(self, body):
        yield "system", body.get("instructions") or ""
        for item in body["input"]:
            if item.get("type") == "function_call":
                yield "call", item["name"]
            elif item.get("type") == "function_call_output":
                yield "result", _text(item["output"])
            elif "role" in item:
                yield item["role"].replace("developer", "system"), _text(item.get("content"))

    def tools(self, body):
        for tool in body.get("tools", []):
            name = tool.get("name", tool["type"])
            yield from (f"{name}.{inner['name']}" for inner in tool["tools"]) if "tools" in tool else [name]

    def say(self, number, text):
        part = {"type": "output_text", "text": text, "annotations": []}
        item = {"type": "message", "id": f"msg_{number}", "role": "assistant", "content": [part]}
        delta = {"type": "response.output_text.delta", "item_id": item["id"], "output_index": 0, "content_index": 0}
        return self._events(number, item, {"content": []}, delta | {"delta": text})

    def call(self, number, name, args):
        namespace, _, name = name.rpartition(".")
        item = {"type": "function_call", "id": f"fc_{number}", "call_id": f"call_{number}", "name": name}
        item |= {"arguments": json.dumps(args)} | ({"namespace": namespace} if namespace else {})
        delta = {"type": "response.function_call_arguments.delta", "item_id": item["id"], "output_index": 0}
        return self._events(number, item, {"arguments": ""}, delta | {"delta": item["arguments"]})

    def _events(self, number, item, at_first, delta):
        response = {"id": f"resp_{number}", "created_at": 1, "model": "scripted"}
        usage = {"input_tokens": INPUT, "output_tokens": OUTPUT, "total_tokens": INPUT + OUTPUT}
        usage |= {"input_tokens_details": {"cached_tokens": CACHED}, "output_tokens_details": {"reasoning_tokens": 0}}
        done = item | {"status": "completed"}
        yield {"type": "response.created", "response": response}
        yield {"type": "response.output_item.added", "output_index": 0, "item": item | at_first}
        yield delta
        yield {"type": "response.output_item.done", "output_index": 0, "item": done}
        response |= {"status": "completed", "output": [done], "usage": usage}
        yield {"type": "response.completed", "response": response}


class Messages:
    def messages(self, body):
        yield "system", _text(body.get("system"))
        for message in body["messages"]:
            content = message["content"]
            for block in content if isinstance(content, list) else [{"type": "text", "text": content}]:
                if block["type"] == "tool_use":
                    yield "call", block["name"]
                elif block["type"] == "tool_result":
                    yield "result", _text(block.get("content"))
                else:
                    yield message["role"], block.get("text", "")

    def tools(self, body):
        return (tool["name"] for tool in body.get("tools", []))

    def say(self, number, text):
        return self._events(number, {"type": "text", "text": ""}, {"type": "text_delta", "text": text}, "end_turn")

    def call(self, number, name, args):
        block = {"type": "tool_use", "id": f"toolu_{number}", "name": name, "input": {}}
        return self._events(number, block, {"type": "input_json_delta", "partial_json": json.dumps(args)}, "tool_use")

    def _events(self, number, block, delta, reason):
        usage = {"input_tokens": INPUT - CACHED, "cache_read_input_tokens": CACHED, "output_tokens": 1}
        message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": "scripted", "content": []}
        yield {"type": "message_start", "message": message | {"stop_reason": None, "usage": usage}}
        yield {"type": "content_block_start", "index": 0, "content_block": block}
        yield {"type": "content_block_delta", "index": 0, "delta": delta}
        yield {"type": "content_block_stop", "index": 0}
        yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": OUTPUT}}
        yield {"type": "message_stop"}


class Gemini:
    """Each call comes with a signature, and a conversation that does not bring it back is refused, as by Google."""

    SIGNATURE = "c2NyaXB0ZWQ="

    def messages(self, body):
        for content in body["contents"]:
            for part in content["parts"]:
                if "functionCall" in part:
                    assert part.get("thoughtSignature") == self.SIGNATURE, "a call came back without its signature"
                    yield "call", part["functionCall"]["name"]
                elif "functionResponse" in part:
                    yield "result", json.dumps(part["functionResponse"]["response"])
                else:
                    yield content["role"].replace("model", "assistant"), part.get("text", "")

    def tools(self, body):
        return (each["name"] for tool in body.get("tools", []) for each in tool["functionDeclarations"])

    def say(self, number, text):
        return self._events({"text": text})

    def call(self, number, name, args):
        return self._events({"functionCall": {"name": name, "args": args}, "thoughtSignature": self.SIGNATURE})

    def _events(self, part):
        usage = {"promptTokenCount": INPUT, "cachedContentTokenCount": CACHED, "candidatesTokenCount": OUTPUT}
        candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
        yield {"candidates": [candidate], "usageMetadata": usage | {"totalTokenCount": INPUT + OUTPUT}}


GEMINI_MODEL = "gemini-3.8-flash"
BY_PATH = {"/v1/chat/completions": ChatCompletions(), "/v1/responses": Responses(), "/v1/messages": Messages()}
BY_PATH[f"/v1beta/models/{GEMINI_MODEL}:streamGenerateContent"] = Gemini()
