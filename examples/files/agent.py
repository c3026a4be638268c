"""A scripted agent: it adds up the sales that it is given, and returns the totals as a file."""

import csv
from collections import Counter
from typing import Any


def answer(message: str, context: Any) -> dict[str, Any]:
    totals: Counter[str] = Counter()
    with context.files["sales.csv"].open(newline="") as file:
        for row in csv.DictReader(file):
            totals[row["region"]] += int(row["amount"])
    rows = "".join(f"{region},{total}\n" for region, total in sorted(totals.items()))
    return {"response": f"Sales came to {totals.total()}.", "files": {"totals.csv": f"region,total\n{rows}"}}
