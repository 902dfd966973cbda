"""The shop's orders API, in memory. Only record.py runs it."""

from typing import Any


class Orders:
    def __init__(self) -> None:
        self.orders: dict[str, dict[str, Any]] = {
            "A100": {"id": "A100", "item": "teapot", "total": 20, "refunded": 0},
            "A200": {"id": "A200", "item": "kettle", "total": 45, "refunded": 45},
            "A400": {"id": "A400", "item": "saucepan", "total": 50, "refunded": 15},
            "A500": {"id": "A500", "item": "mug", "total": 8, "refunded": 0},
            "A600": {"id": "A600", "item": "bowl", "total": 12, "refunded": 0},
        }
        self.refunds: dict[str, dict[str, Any]] = {}
        self.received: list[str] = []

    def handle(self, method: str, path: str, body: Any) -> tuple[int, Any]:
        self.received.append(f"{method} {path}")
        if method == "GET" and (order := self.orders.get(path.removeprefix("/orders/"))):
            return 200, order
        if (method, path) == ("POST", "/refunds") and (order := self.orders.get(body["order"])):
            if (key := body["idempotency_key"]) not in self.refunds:
                order["refunded"] += body["amount"]
                self.refunds[key] = {"id": f"R{len(self.refunds) + 1}", "order": order["id"], "amount": body["amount"]}
            return 201, self.refunds[key]
        return 404, {"error": "not found"}
