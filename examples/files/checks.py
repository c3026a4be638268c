"""Compare the file that the agent made with one that it never saw."""

import csv
from pathlib import Path


def totals_are_right(answer: str, files: dict[str, Path], case_files: dict[str, Path]) -> tuple[bool, str]:
    if "totals.csv" not in files:
        return False, "it made no totals.csv"
    made, right = _rows(files["totals.csv"]), _rows(case_files["right.csv"])
    return made == right, f"{len(made & right)} of {len(right)} rows are right, and {len(made - right)} are wrong"


def _rows(path: Path) -> set[tuple[str, ...]]:
    return set(map(tuple, csv.reader(path.read_text().splitlines()[1:])))
