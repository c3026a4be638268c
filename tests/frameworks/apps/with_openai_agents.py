"""An agent of the OpenAI Agents SDK, which has no server of its own, behind a Responses route and a WebSocket."""

import agents
from fastapi import FastAPI, Request, WebSocket
from fastapi.responses import StreamingResponse
from shop import order_status

agents.set_default_openai_api("chat_completions")
agent = agents.Agent(name="shop", model="scripted", tools=[agents.function_tool(order_status)])
app = FastAPI()


async def _events(items):
    async for event in agents.Runner.run_streamed(agent, items).stream_events():
        if isinstance(event, agents.RawResponsesStreamEvent):
            yield f"data: {event.data.model_dump_json()}\n\n"


@app.post("/v1/responses")
async def respond(request: Request):
    body = await request.json()
    if body.get("stream"):
        return StreamingResponse(_events(body["input"]), media_type="text/event-stream")
    done = await agents.Runner.run(agent, body["input"])
    return {"object": "response", "status": "completed", "output": [item.to_input_item() for item in done.new_items]}


@app.websocket("/ws")
async def talk(socket: WebSocket):
    await socket.accept()
    thread = agents.SQLiteSession("in memory")
    async for text in socket.iter_text():
        await socket.send_text((await agents.Runner.run(agent, text, session=thread)).final_output)
