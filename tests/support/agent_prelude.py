"""Put in front of each test agent: the little that it takes to talk to a gateway."""

import http.client
import json
import os
import sys

PROMPT = sys.argv[-1]
MODEL = os.environ["AGENTTEST_MODEL"]


def send(path, body=None, headers=None, method="POST"):
    """Return the status and the bytes of the gateway's reply."""
    connection = http.client.HTTPConnection(os.environ["AGENTTEST_GATEWAY"].removeprefix("http://"))
    if headers is None:
        headers = {"content-type": "application/json", "authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
    connection.request(method, path, json.dumps(body) if isinstance(body, dict) else body, headers)
    reply = connection.getresponse()
    return reply.status, reply.read()


def chat(messages=None, tools=(), **extra):
    """One Chat Completions call. Return the assistant's message, or None on an error."""
    if not isinstance(messages, list):
        messages = [{"role": "user", "content": messages or PROMPT}]
    body = {"model": MODEL, "messages": messages, **extra}
    if tools:
        body["tools"] = [{"type": "function", "function": {"name": name, "parameters": {}}} for name in tools]
    status, data = send("/v1/chat/completions", body)
    return json.loads(data).get("choices", [{}])[0].get("message") if status == 200 else None


def loop(**tools):
    """A tool loop over the given functions that prints the final answer."""
    messages = [{"role": "user", "content": PROMPT}]
    while (message := chat(messages, tools)).get("tool_calls"):
        messages.append(message)
        for call in message["tool_calls"]:
            result = tools[call["function"]["name"]](**json.loads(call["function"]["arguments"]))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": str(result)})
    print(message["content"])


def event(type, **fields):
    with open(os.environ["AGENTTEST_EVENTS"], "a") as events:
        events.write(json.dumps({"type": type, **fields}) + "\n")
