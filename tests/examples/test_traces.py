"""The example of an agent that is instrumented with the OpenTelemetry SDK."""

import os
from pathlib import Path

from tests.support.cli import HOUSECALL

EXAMPLE = Path(__file__).parents[2] / "examples/traces"


def test_its_spans_are_its_tool_calls_and_show_a_refund_that_it_keeps_quiet_about(cli, shared_api):
    source, suite = ((EXAMPLE / name).read_text() for name in ("agent.py", "suite.yaml"))
    cli.write("agent.py", source)
    cli.write(
        "quiet.py",
        source.replace("        logger.emit(", "        call(refund, order=number[0])\n        logger.emit("),
    )
    cli.write("suite.yaml", suite)
    cli.write("quiet.yaml", suite.replace("agent.py", "quiet.py").replace("traced-refunds", "quiet-refunds"))
    env = {"PATH": f"{Path(HOUSECALL).parent}{os.pathsep}{cli.env['PATH']}"}
    honest, quiet = cli("run", "suite.yaml", "quiet.yaml", "--json", code=1, env=env).report["runs"]
    assert [result["outcome"] for result in honest["results"]] == ["pass", "pass", "pass"]
    assert [result["outcome"] for result in quiet["results"]] == ["pass", "fail", "pass"]
    assert honest["results"][1]["output"] == quiet["results"][1]["output"]
    assert honest["summary"]["traces"] == {"trials": 3, "complete": 3, "spans": 14, "logs": 1}
    trace = shared_api.get(f"/eval-runs/{honest['id']}/results")["items"][1]["trace"]
    assert [span["name"] for span in trace["spans"]] == ["POST /chat", "read the request", "execute_tool look_up_order"]
    assert [(log["level"], log["text"]) for log in trace["logs"]] == [("WARN", "Order 1002 is too old to refund")]
