"""A cheap agent that looks an order up and refunds it, and a mock model that leads it there."""

from support.upstream import completion

AGENT = """
SYSTEM = "You are a polite clerk."
tools = {"lookup": lambda order: "total 20", "refund": lambda order, amount: "refunded"}
messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": PROMPT}]
while (message := chat(messages, tools)).get("tool_calls"):
    messages.append(message)
    for call in message["tool_calls"]:
        result = tools[call["function"]["name"]](**json.loads(call["function"]["arguments"]))
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
print(message["content"])
"""
PRICE = {"input": 500, "output": 1000}
"""A call of 10 and 5 tokens costs one cent."""


def clerk(amounts=None, answer="Done."):
    """Three calls a case. The prompt is the order's name."""

    def reply(request):
        messages = request.json["messages"]
        order = messages[1]["content"]
        steps = {
            2: [("lookup", {"order": order})],
            4: [("refund", {"order": order, "amount": (amounts or {}).get(order, 20)})],
        }
        return completion(calls=steps[len(messages)]) if len(messages) in steps else completion(answer)

    return reply


def open_shop(project, upstream, count=1, price=PRICE, agent=AGENT, case=None, **spec):
    upstream.answer(clerk())
    cases = [{"name": f"order{n}", "prompt": f"A{n}", **(case or {})} for n in range(count)]
    models = [upstream.models[0] | ({"price": price} if price else {})]
    project.suite(project.agent(agent), *cases, models=models, **spec)
    project.commit()
    project.ok("run")
    project.ok("promote", "--all")
    project.commit()
    upstream.requests.clear()
