import json, os, subprocess, urllib.request, uuid


def fetch(url, body=None, **headers):
    data = body and json.dumps(body).encode()
    return json.load(urllib.request.urlopen(urllib.request.Request(url, data, {"Content-Type": "application/json", **headers})))


def stock(item):
    return json.dumps(fetch(f"{os.environ['STOCK_URL']}/items/{item}"))


def refund(order):
    key = str(uuid.uuid4())
    made = fetch("https://api.shop.test/refunds", {"order": order, "amount": 20, "idempotency_key": key})
    return f"refund {made['id']} has the key {key}"


def ticket(id):
    with subprocess.Popen(["tickets-server"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        def send(**message):
            print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)
            return "id" in message and json.loads(server.stdout.readline())["result"]

        send(id=1, method="initialize", params={"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "shop"}})
        send(method="notifications/initialized")
        return send(id=2, method="tools/call", params={"name": "lookup", "arguments": {"id": id}})["content"][0]["text"]


def ask(messages):
    tools = [{"type": "function", "function": {"name": name, "parameters": {"type": "object"}}} for name in TOOLS]
    body = {"model": os.environ["AGENTTEST_MODEL"], "messages": messages, "tools": tools}
    key = "Bearer " + os.environ["OPENAI_API_KEY"]
    return fetch(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, Authorization=key)["choices"][0]["message"]


TOOLS = {"stock": stock, "refund": refund, "ticket": ticket}
with open(os.environ["AGENTTEST_TASK"]) as file:
    task = json.load(file)
messages = [{"role": "system", "content": "Be brief."}, *task.get("history", []), {"role": "user", "content": task["prompt"]}]
while (reply := ask(messages)).get("tool_calls"):
    messages.append(reply)
    for call in reply["tool_calls"]:
        result = TOOLS[call["function"]["name"]](**json.loads(call["function"]["arguments"]))
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
print(reply["content"])
