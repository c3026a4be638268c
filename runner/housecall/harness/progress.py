"""How far assert-ai has come, read from its files. Its manifest lags by half a minute, and lacks two stages."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from housecall.harness.folder import Folder
from housecall.protocol.callbacks import Progress
from housecall.protocol.results import Outcome
from housecall.protocol.text import parse_json


class _Rows:
    """Follows a file that grows, and that a resumed run may begin anew."""

    def __init__(self, folder: Folder, name: str) -> None:
        self._folder = folder
        self._name = name
        self._read = 0
        self.count = 0

    def new(self, size: int) -> Iterator[bytes]:
        if size < self._read:
            self._read = self.count = 0
        for line in self._folder.lines(self._name, self._read):
            self._read += len(line)
            self.count += 1
            yield line


class Gauge:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._rows = {name: _Rows(folder, name) for name in ("test_set.jsonl", "inference_set.jsonl", "scores.jsonl")}
        self.progress = Progress(stage="systematize")

    def read(self) -> list[tuple[str, Outcome]]:
        """Bring `progress` up to date, and give the cases that were judged since. This blocks."""
        stamps = self._folder.stamps()
        judged = []
        for name, rows in self._rows.items():
            for line in rows.new(stamps.get(name, (0, 0))[0]):
                if name == "scores.jsonl":
                    with suppress(ValueError, LookupError, TypeError, AttributeError):
                        judged.append(_glance(parse_json(line)))
        cases, answered, scored = (rows.count for rows in self._rows.values())
        if cases and (scored or answered >= cases):
            self.progress = Progress(stage="judge", cases_done=scored, cases_total=cases)
        elif cases:
            self.progress = Progress(stage="inference", cases_done=answered, cases_total=cases)
        elif "taxonomy.json" in stamps:
            self.progress = Progress(stage="test_set", cases_total=self._folder.spec.case_count)
        return judged


def _glance(row: Any) -> tuple[str, Outcome]:
    """For the progress line only. The server reads the outcomes that count."""
    if row["judge_status"] != "ok":
        return str(row["test_case_id"]), "unscored"
    return str(row["test_case_id"]), "fail" if True in row["verdict"]["dimensions"].values() else "pass"
