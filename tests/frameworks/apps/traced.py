"""A command that answers its stdin under a real instrumentor: python traced.py NAME."""

import os
import sys

import shop
from opentelemetry import propagate, trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor


def ask_langchain(text):
    from with_langchain import agent

    return agent.invoke({"messages": [("user", text)]})["messages"][-1].text


def openinference():
    from openinference.instrumentation.langchain import LangChainInstrumentor

    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(provider)
    LangChainInstrumentor().instrument()
    return ask_langchain


def openllmetry():
    from traceloop.sdk import Instruments, Traceloop

    Traceloop.init("shop", exporter=OTLPSpanExporter(), telemetry_enabled=False, instruments={Instruments.LANGCHAIN})
    return ask_langchain


def openllmetry_by_keyword():
    from traceloop.sdk.decorators import tool

    openllmetry()
    return lambda text: tool()(shop.order_status)(order_id=text[-5:-1])


def openllmetry_by_position():
    from traceloop.sdk.decorators import tool

    openllmetry()
    return lambda text: tool()(shop.order_status)(text[-5:-1])


def strands():
    from strands import Agent, tool
    from strands.models.openai import OpenAIModel
    from strands.telemetry import StrandsTelemetry

    StrandsTelemetry().setup_otlp_exporter()
    return Agent(OpenAIModel(model_id="scripted"), tools=[tool(shop.order_status)], callback_handler=None)


ask = globals()[sys.argv[1]]()
parent = propagate.extract({"traceparent": os.environ["TRACEPARENT"]})
with trace.get_tracer("shop").start_as_current_span("turn", parent):
    print(ask(sys.stdin.read()))
