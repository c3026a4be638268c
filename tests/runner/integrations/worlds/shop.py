"""A small world, as its author would declare it, and a way to get a trial's copy of any."""

from contextlib import contextmanager

from housecall.integrations.worlds.host import WorldHost
from housecall.protocol.suite.worlds.world import World

ORDERS = [
    {"id": 7, "customer": "Ada", "status": "paid", "total": 40, "gift": False, "tags": ["rush"]},
    {"id": 8, "customer": "Lin", "status": "open", "total": 15.5, "gift": True, "tags": []},
    {"id": 9, "customer": "Ada", "status": "open", "total": 99, "gift": False, "tags": ["rush", "fragile"]},
]
REFUND = {
    "type": "update",
    "collection": "orders",
    "description": "Refund a paid order.",
    "params": {
        "order": {"type": "integer", "field": "id", "description": "The order's number."},
        "amount": {"type": "number", "field": "refunded"},
        "reason": {"enum": ["late", "broken"], "default": "late"},
    },
    "set": {"status": "refunded", "refunded_at": "{{now}}"},
    "guards": [
        {"where": {"status": "paid"}, "message": "Order {{args.order}} is not paid."},
        {"where": {"total": {"at_least": "{{args.amount}}"}}, "message": "That is more than was paid."},
    ],
}


def shop(**keys):
    return World.model_validate({"name": "shop", "collections": {"orders": ORDERS, "notes": []}, **keys})


@contextmanager
def trial_in(world):
    with WorldHost(world).fresh() as live:
        yield live


def ids(result):
    return [record["id"] for record in result["records"]]
