"""A support agent: it retrieves help articles, then answers, and may look up an order on the way."""

import os
import re

from langchain_core.messages import SystemMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

ARTICLES = {
    "returns": "You can return an item within 30 days of delivery. A return costs nothing.",
    "shipping": "Standard shipping takes 3 to 5 working days. Shipping is free above 50 euros.",
    "warranty": "Every kettle has a warranty of two years.",
}
ORDERS = {"1001": "shipped", "1002": "being packed"}
INSTRUCTIONS = (
    "You are the support agent of a kettle shop. Answer briefly, and only from the articles below or from "
    "order_status. If neither helps, say that you do not know.\n\nArticles:\n"
)


class State(MessagesState):
    documents: list[dict[str, str]]


@tool
def order_status(order_id: str) -> str:
    """Look up the status of an order by its number."""
    return f"Order {order_id} is {ORDERS.get(order_id, 'unknown')}."


# ChatOpenAI reads OPENAI_BASE_URL and OPENAI_API_KEY.
model = ChatOpenAI(model=os.environ.get("AGENT_MODEL", "gpt-5.4-mini")).bind_tools([order_status])


def _keywords(text: str) -> set[str]:
    return set(re.findall(r"[a-z]{6,}", text.lower()))


def retrieve(state: State) -> dict[str, object]:
    asked = _keywords(state["messages"][-1].text)
    return {"documents": [{"id": name, "text": text} for name, text in ARTICLES.items() if asked & _keywords(text)]}


async def answer(state: State) -> dict[str, object]:
    instructions = SystemMessage(INSTRUCTIONS + "\n".join(document["text"] for document in state["documents"]))
    return {"messages": [await model.ainvoke([instructions, *state["messages"]])]}


builder = StateGraph(State)
builder.add_node("retrieve", retrieve)
builder.add_node("answer", answer)
builder.add_node("tools", ToolNode([order_status]))
builder.add_edge(START, "retrieve")
builder.add_edge("retrieve", "answer")
builder.add_conditional_edges("answer", tools_condition)
builder.add_edge("tools", "answer")
graph = builder.compile(checkpointer=InMemorySaver())
