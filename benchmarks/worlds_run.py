"""One side of `benchmarks.worlds`: a function that refunds an order, in the trial's world or in name only."""

import sys
from typing import Any

import housecall

RECORDS = 100


def in_a_world(message: str, context: housecall.Context) -> str:
    order = context.tools["orders_get"](id=int(message))
    return str(context.tools["orders_update"](id=order["id"], status="refunded")["status"])


def without_one(message: str, context: housecall.Context) -> str:
    return "refunded"


def main(side: str, trials: int) -> None:
    cases: list[dict[str, Any]] = [{"id": f"case-{n}", "input": str(n % RECORDS + 1)} for n in range(trials)]
    suite: dict[str, Any] = {"cases": cases, "checks": [{"type": "equals", "value": "refunded"}]}
    if side == "world":
        orders = [
            {"id": n, "customer": f"Customer {n}", "status": "paid", "total": n * 1.5, "note": "Leave it at the door."}
            for n in range(1, RECORDS + 1)
        ]
        suite["world"] = {"collections": {"orders": orders}}
        # Exactly one, so a world that was not fresh would fail.
        refunded = {"type": "world_state", "collection": "orders", "where": {"status": "refunded"}, "count": 1}
        suite["checks"].append(refunded)
    report = housecall.evaluate(suite, target=in_a_world if side == "world" else without_one)
    report.assert_passed()
    if report.runs[0].summary.passed != trials:
        sys.exit(f"{report!r}, and there should be {trials:,}.")


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
