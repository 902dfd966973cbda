"""A streaming FastAPI agent that keeps each session's messages itself."""

import json
import os
from collections import defaultdict
from pathlib import Path

from fastapi import BackgroundTasks, FastAPI
from fastapi.responses import StreamingResponse
from openai import AsyncOpenAI
from pydantic import BaseModel

app, client, sessions = FastAPI(), AsyncOpenAI(), defaultdict(list)
PARAMETERS = {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]}
TOOLS = [{"type": "function", "function": {"name": "order_status", "parameters": PARAMETERS}}]


class Chat(BaseModel):
    message: str
    session: str


async def answer(messages):
    while True:
        async with client.chat.completions.stream(
            model=os.environ["AGENTTEST_MODEL"], messages=messages, tools=TOOLS
        ) as stream:
            async for event in stream:
                if event.type == "content.delta":
                    yield f"data: {json.dumps({'text': event.delta})}\n\n"
            message = (await stream.get_final_completion()).choices[0].message
        messages.append(message.model_dump(include={"role", "content", "tool_calls"}, exclude_none=True))
        if not message.tool_calls:
            yield "data: [DONE]\n\n"
            return
        messages += [{"role": "tool", "tool_call_id": call.id, "content": "shipped"} for call in message.tool_calls]


@app.get("/health")
def health():
    return {}


@app.post("/chat")
def chat(body: Chat, background: BackgroundTasks):
    sessions[body.session].append({"role": "user", "content": body.message})
    background.add_task(Path("last-message.txt").write_text, body.message)
    return StreamingResponse(answer(sessions[body.session]), media_type="text/event-stream")
