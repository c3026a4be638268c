"""The LangChain agent, and a plain chain, behind LangServe."""

from fastapi import FastAPI
from langchain_core.prompts import ChatPromptTemplate
from langserve import add_routes
from with_langchain import agent, model

app = FastAPI()
add_routes(app, agent, path="/orders")
add_routes(app, ChatPromptTemplate.from_template("{topic}") | model, path="/chain")
