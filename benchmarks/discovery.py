"""How long `housecall init` takes to find an agent, beside `housecall --help`. Exits with 1 if the goal is missed."""

import argparse
import os
import socket
import subprocess
import sys
import tempfile
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.measure import HOUSECALL, Cost, measure, middle

AGENT = """
from fastapi import FastAPI
from pydantic import BaseModel

class Question(BaseModel):
    question: str
    thread_id: str

class Answer(BaseModel):
    answer: str

app = FastAPI()

@app.post("/ask")
def ask(body: Question) -> Answer:
    return Answer(answer=body.question)
"""


@contextmanager
def listening(arguments: list[str], project: Path) -> Iterator[int]:
    """Start Python in the project with a listening socket, whose number is its last argument."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        port, number = server.getsockname()[1], server.fileno()
        process = subprocess.Popen([sys.executable, *arguments, str(number)], cwd=project, pass_fds=[number])
    try:
        yield port
    finally:
        process.kill()
        process.wait()


def meets_goal(title: str, project: Path, runs: int) -> bool:
    """The two commands take turns, so that a busy spell falls on both."""
    env = {"PATH": os.environ["PATH"], "HOUSECALL_HOME": str(project / "home")}
    helps: list[Cost] = []
    inits: list[Cost] = []
    for _ in range(runs):
        helps.append(measure([HOUSECALL, "--help"], project, env))
        (project / "housecall.yaml").unlink(missing_ok=True)
        inits.append(measure([HOUSECALL, "init"], project, env))
        if "/ask" not in (project / "housecall.yaml").read_text():
            sys.exit("housecall init did not find the agent.")
    base, took = middle(helps).wall, middle(inits).wall
    goal = 2 * base + 1
    print(f"{title}: init {took:.2f} s, --help {base:.2f} s, goal {goal:.2f} s, ratio to the goal {took / goal:.2f}")
    return took < goal


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5)
    runs = parser.parse_args().runs
    with tempfile.TemporaryDirectory() as folder:
        project = Path(folder)
        (project / "agent.py").write_text(AGENT)
        with listening(["-m", "uvicorn", "agent:app", "--log-level", "error", "--fd"], project) as port:
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            opener.open(f"http://127.0.0.1:{port}/docs", timeout=60).close()
            met = [meets_goal("one agent", project, runs)]
            with listening(["-c", "import time; time.sleep(3600)"], project):
                met.append(meets_goal("with a silent listener", project, runs))
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
