import json

from housecall.device.lease.artifacts import Artifacts
from housecall.protocol.results.trials import TrialResult


def test_rows_past_the_size_limit_are_counted_and_never_cut_in_half(tmp_path):
    artifacts = Artifacts(tmp_path, {}, limit=500)
    for n in range(20):
        artifacts.add(TrialResult(case_id=f"c{n}", outcome="pass"))
    artifacts.write()
    rows = [json.loads(line) for line in (tmp_path / "scores.jsonl").read_text().splitlines()]
    listed = json.loads(artifacts.documents("completed")["artifacts.json"])["artifacts"]["scores.jsonl"]
    assert 0 < len(rows) == listed["rows"] == 20 - listed["left_out"] < 20
