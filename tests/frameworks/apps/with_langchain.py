"""A LangChain agent, which several servers and instrumentors here use."""

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from shop import order_status

model = ChatOpenAI(model="scripted", use_responses_api=False)
agent = create_agent(model, [order_status])
