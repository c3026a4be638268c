"""A Gradio chat built by hand: its history is a Chatbot, it has a State between its inputs, and it shows a thought."""

import re

import gradio
from shop import order_status


def reply(message, turns, chat, tone):
    if "boom" in message:
        raise gradio.Error("The shop is closed.")
    numbers = re.findall(r"\b\d{4}\b", str(chat))
    thought = {"role": "assistant", "content": "A private thought.", "metadata": {"title": "Thinking"}}
    answer = {
        "role": "assistant",
        "content": f"{tone}, {order_status(numbers[0]) if turns and numbers else 'thank you.'}",
    }
    return "", turns + 1, [*chat, {"role": "user", "content": message}, thought, answer]


with gradio.Blocks() as page:
    chat, box, turns = gradio.Chatbot(), gradio.Textbox(), gradio.State(0)
    box.submit(reply, [box, turns, chat, gradio.Dropdown(["Sure", "Well"], value="Well")], [box, turns, chat])
page.launch()
