"""A Gradio chat built by hand: in two steps, with a State and another text box among its inputs, and with a thought."""

import re

import gradio
from shop import order_status


def listen(system, turns, message, chat):
    return "", turns + 1, [*chat, {"role": "user", "content": message}]


def reply(turns, chat, tone):
    if "boom" in str(chat[-1]):
        raise gradio.Error("The shop is closed.")
    numbers = re.findall(r"\b\d{4}\b", str(chat))
    thought = {"role": "assistant", "content": "A private thought.", "metadata": {"title": "Thinking"}}
    answer = order_status(numbers[0]) if turns > 1 and numbers else "thank you."
    return [*chat, thought, {"role": "assistant", "content": f"{tone}, {answer}"}]


with gradio.Blocks() as page:
    system, chat, box, turns = gradio.Textbox(), gradio.Chatbot(), gradio.Textbox(), gradio.State(0)
    listened = box.submit(listen, [system, turns, box, chat], [box, turns, chat])
    listened.then(reply, [turns, chat, gradio.Dropdown(["Sure", "Well"], value="Well")], chat)
page.launch()
