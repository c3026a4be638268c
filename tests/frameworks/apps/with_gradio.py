"""A Gradio chat that streams its answer, and needs its history."""

import re

import gradio
from shop import order_status


def reply(message, history):
    yield "One moment"
    if "boom" in message:
        raise RuntimeError("The shop is closed.")
    numbers = re.findall(r"\d{4}", str(history))
    yield order_status(numbers[-1]) if numbers else "Thank you."


gradio.ChatInterface(reply).launch()
