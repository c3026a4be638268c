"""LangGraph graphs whose calls are hard to see: in a subgraph, in a node's own loop, or after a question."""

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt
from shop import order_status
from with_langchain import agent, model


async def delegate(state):
    return {"messages": [("ai", (await agent.ainvoke(state))["messages"][-1].text)]}


async def loop(state):
    thread = list(state["messages"])
    while (reply := await model.bind_tools([order_status]).ainvoke(thread)).tool_calls:
        thread += [reply, *[await tool(order_status).ainvoke(call) for call in reply.tool_calls]]
    return {"messages": [reply]}


def ask_first(state):
    return {"messages": [("ai", order_status(interrupt("What is its number?")))]}


delegating = StateGraph(MessagesState).add_node(delegate).add_edge(START, "delegate").compile()
looping = StateGraph(MessagesState).add_node(loop).add_edge(START, "loop").compile()
approving = create_agent(model, [order_status], middleware=[HumanInTheLoopMiddleware({"order_status": True})])
asking = StateGraph(MessagesState).add_node(ask_first).add_edge(START, "ask_first").compile()
