"""The LangChain agent behind AG-UI. It keeps the thread itself, and sends it back whole."""

from ag_ui_langgraph import LangGraphAgent, add_langgraph_fastapi_endpoint
from fastapi import FastAPI
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver
from shop import order_status
from with_langchain import model

app = FastAPI()
graph = create_agent(model, [order_status], checkpointer=InMemorySaver())
add_langgraph_fastapi_endpoint(app, LangGraphAgent(name="orders", graph=graph), "/agent")
