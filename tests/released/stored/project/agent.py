import json, os, sys, urllib.error, urllib.request, uuid


def event(**fields):
    with open(os.environ["AGENTTEST_EVENTS"], "a") as events:
        print(json.dumps(fields), file=events)


def ask(messages):
    tools = [{"type": "function", "function": {"name": n, "parameters": {"type": "object"}}} for n in ("load", "save")]
    body = {"model": os.environ["AGENTTEST_MODEL"], "messages": messages, "tools": tools, "seed": os.getpid()}
    headers = {"Content-Type": "application/json", "Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
    request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json.dumps(body).encode(), headers)
    try:
        return json.load(urllib.request.urlopen(request))["choices"][0]["message"]
    except urllib.error.HTTPError:
        return json.load(urllib.request.urlopen(request))["choices"][0]["message"]


event(type="route", route="notes", family="files", decided_by="keywords")
event(type="state", key="tone", value=os.environ["TONE"])
if "Ask first" in sys.argv[1]:
    event(type="interaction", kind="clarify", text="Go on?", blocking=True)
system = f"Be {os.environ['TONE']}. Work in {os.getcwd()}. Log to build-{uuid.uuid4().hex[:8]}.log."
messages = [{"role": "system", "content": system}, {"role": "user", "content": sys.argv[1]}]
while (reply := ask(messages)).get("tool_calls"):
    messages.append(reply)
    for call in reply["tool_calls"]:
        args = json.loads(call["function"]["arguments"])
        with open(args["path"], "w" if "text" in args else "r") as file:
            result = str(file.write(args["text"])) if "text" in args else file.read()
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
print(reply["content"])
