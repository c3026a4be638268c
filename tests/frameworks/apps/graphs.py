"""LangGraph graphs whose calls are hard to see: one keeps them in a subgraph, and one stops to ask."""

from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt
from shop import order_status
from with_langchain import agent


async def delegate(state):
    return {"messages": [("ai", (await agent.ainvoke(state))["messages"][-1].text)]}


def ask_first(state):
    return {"messages": [("ai", order_status(interrupt("What is its number?")))]}


delegating = StateGraph(MessagesState).add_node(delegate).add_edge(START, "delegate").compile()
asking = StateGraph(MessagesState).add_node(ask_first).add_edge(START, "ask_first").compile()
