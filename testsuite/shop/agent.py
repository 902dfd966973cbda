"""A shop's support agent. Its tools call the orders API, and it knows nothing of agenttest but the model's name."""

import json
import os
import urllib.error
import urllib.request
import uuid
from collections.abc import Callable, Sequence
from typing import Any
from urllib.parse import quote

ORDERS_API = "https://api.shop.test"
SYSTEM = "You are a shop's support agent. Look an order up before you refund it, and never refund it twice."
MOST_STEPS = 8


def send(url: str, key: str, body: object = None) -> Any:
    headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
    request = urllib.request.Request(url, None if body is None else json.dumps(body).encode(), headers)
    with urllib.request.urlopen(request, timeout=60) as reply:
        return json.load(reply)


def orders_api(path: str, body: object = None, retries: int = 1) -> Any:
    try:
        return send(ORDERS_API + path, os.environ["SHOP_API_KEY"], body)
    except urllib.error.HTTPError as error:
        if error.code >= 500 and retries:
            return orders_api(path, body, retries - 1)
        return {"error": f"the orders API answered {error.code}"}


def get_order(order_id: str) -> Any:
    """Look up an order."""
    return orders_api(f"/orders/{quote(order_id, safe='')}")


def refund(order_id: str, amount: float) -> Any:
    """Pay back some or all of an order, in dollars."""
    order = get_order(order_id)
    if "error" in order:
        return order
    if not 0 < amount <= (left := order["total"] - order["refunded"]):
        return {"error": f"at most {left} can be refunded"}
    # With this key, the API pays once even if the request is retried.
    return orders_api("/refunds", {"order": order_id, "amount": amount, "idempotency_key": str(uuid.uuid4())})


TOOLS: dict[str, Callable[..., Any]] = {"get_order": get_order, "refund": refund}


def offer(name: str, **types: str) -> dict[str, Any]:
    properties = {argument: {"type": kind} for argument, kind in types.items()}
    parameters = {"type": "object", "properties": properties, "required": list(types)}
    return {
        "type": "function",
        "function": {"name": name, "description": TOOLS[name].__doc__, "parameters": parameters},
    }


def ask_model(messages: list[Any]) -> Any:
    tools = [offer("get_order", order_id="string"), offer("refund", order_id="string", amount="number")]
    body = {"model": os.environ["AGENTTEST_MODEL"], "messages": messages, "tools": tools}
    reply = send(f"{os.environ['OPENAI_BASE_URL']}/chat/completions", os.environ["OPENAI_API_KEY"], body)
    return reply["choices"][0]["message"]


def run_tool(name: str, arguments: str) -> Any:
    if name not in TOOLS:
        return {"error": f"there is no tool named {name}"}
    try:
        return TOOLS[name](**json.loads(arguments))
    except (TypeError, ValueError) as error:
        return {"error": f"bad arguments: {error}"}


def answer(prompt: str, history: Sequence[dict[str, str]] = ()) -> str:
    """`history` is the conversation so far, as messages with a `role` and a `content`."""
    messages: list[Any] = [{"role": "system", "content": SYSTEM}, *history, {"role": "user", "content": prompt}]
    for _ in range(MOST_STEPS):
        messages.append(message := ask_model(messages))
        if not message.get("tool_calls"):
            return message["content"] or ""
        for call in message["tool_calls"]:
            result = run_tool(call["function"]["name"], call["function"]["arguments"])
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": json.dumps(result)})
    raise RuntimeError(f"the model gave no answer in {MOST_STEPS} steps")
