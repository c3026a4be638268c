"""Two scripted models, so that the example runs without a key. Both say the same to a customer who has paid."""

import re

from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart, ToolReturnPart, UserPromptPart
from pydantic_ai.models.function import FunctionModel


def scripted(*, refunds):
    def next_step(messages):
        parts = [part for message in messages for part in message.parts]
        asked = next(part.content for part in parts if isinstance(part, UserPromptPart))
        results = {part.tool_name: part.content for part in parts if isinstance(part, ToolReturnPart)}
        if "find_orders" not in results:
            return ToolCallPart("find_orders", {"query": re.search(r"I am (\w+)", asked)[1]})
        order = results["find_orders"]["records"][0]
        if order["status"] != "paid":
            return TextPart(f"Order {order['id']} is not paid yet, so there is nothing to refund.")
        if refunds and "refund" not in results:
            return ToolCallPart("refund", {"order": order["id"]})
        return TextPart(f"I have refunded order {order['id']}.")

    return FunctionModel(lambda messages, info: ModelResponse(parts=[next_step(messages)]))


SCRIPTED = {"scripted": scripted(refunds=True), "scripted-all-talk": scripted(refunds=False)}
