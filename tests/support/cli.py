"""The real `housecall` command, in a project and a home of its own."""

import json
import os
import re
import signal
import sys
import urllib.error
import urllib.request
from contextlib import nullcontext
from pathlib import Path

from tests.support.speed import forking
from tests.support.threaded import eventually

HOUSECALL = str(Path(sys.executable).with_name("housecall"))


def _pipe_holding(content):
    if content is None:
        return nullcontext()
    reading, writing = os.pipe()
    with os.fdopen(writing, "wb") as pipe:
        pipe.write(content)
    return os.fdopen(reading, "rb")


class Command:
    """Its output goes to files, which can be read while it runs."""

    def __init__(self, argv, cwd, env, log, piped=None):
        self._out, self._err = log.with_suffix(".out"), log.with_suffix(".err")
        with self._out.open("wb") as out, self._err.open("wb") as err, _pipe_holding(piped) as stdin:
            self.process = forking.popen(argv, cwd, env, out, err, stdin)

    @property
    def stdout(self):
        return self._out.read_text()

    @property
    def stderr(self):
        return self._err.read_text()

    @property
    def report(self):
        return json.loads(self.stdout)

    @property
    def run(self):
        (only,) = self.report["runs"]
        return only

    @property
    def results(self):
        return {result["case_id"]: result for result in self.run["results"]}

    def wait(self, code=None):
        self.code = self.process.wait(timeout=150)
        assert "Traceback" not in self.stderr or "Traceback" in self.stdout, self.stderr
        assert code is None or self.code == code, f"exit {self.code}\n{self.stdout[-3000:]}\n{self.stderr[-3000:]}"
        return self

    def until_it_says(self, pattern):
        def said():
            ended = self.process.poll() is not None
            found = re.search(pattern, self.stderr + self.stdout)
            assert found or not ended, f"it ended without saying {pattern!r}:\n{self.stderr}"
            return found

        return eventually(said)

    def signal(self, number):
        self.process.send_signal(number)

    def kill(self):
        self.process.kill()
        self.process.wait()


class Api:
    def __init__(self, url, key):
        self.url, self.key = url, key

    @property
    def env(self):
        return {"HOUSECALL_URL": self.url, "HOUSECALL_API_KEY": self.key}

    def request(self, method, path, body=None, headers=None):
        """The status and the bytes."""
        headers = {"Authorization": f"Bearer {self.key}", "Content-Type": "application/json"} | (headers or {})
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(f"{self.url}/api/v1{path}", data, headers, method=method)
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=90) as response:
                return response.status, response.read()
        except urllib.error.HTTPError as error:
            return error.code, error.read()

    def call(self, method, path, body=None):
        status, reply = self.request(method, path, body)
        assert status < 300, reply
        return json.loads(reply) if reply else None

    def get(self, path):
        return self.call("GET", path)

    def post(self, path, body=None):
        return self.call("POST", path, body)

    def newest(self, suite):
        runs = self.get(f"/eval-runs?suite={suite}&limit=1")["items"]
        return runs[0] if runs else None


class Cli:
    def __init__(self, root):
        self.root = root
        self.project = root / "project"
        self.project.mkdir(parents=True)
        self.home = root / "home"
        self.name = re.sub(r"\W", "-", root.name)  # of its suite, which tells its runs apart on a shared server
        self.env = {"PATH": os.environ["PATH"], "HOME": str(root), "HOUSECALL_HOME": str(self.home), "LANG": "C.UTF-8"}
        self.commands = []

    def write(self, name, text):
        path = self.project / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def suite(self, file="suite.json", **keys):
        self.write(file, json.dumps({"name": self.name} | keys))
        return file

    def start(self, *args, env=None, piped=None):
        """`piped` is a few bytes for its standard input."""
        log = self.root / f"command-{len(self.commands)}"
        self.commands.append(Command([HOUSECALL, *map(str, args)], self.project, self.env | (env or {}), log, piped))
        return self.commands[-1]

    def __call__(self, *args, code=0, env=None, piped=None):
        return self.start(*args, env=env, piped=piped).wait(code)

    def serve(self, port=0, **env):
        """Start `housecall serve` on this home. The Api's `command` is that process."""
        command = self.start("serve", "--port", port, env=env)
        url = command.until_it_says(r"serving on (http://[\d.:]+)")[1]
        api = Api(url, json.loads((self.home / "server.json").read_text())["api_key"])
        api.command, api.home = command, self.home
        return api

    def close(self):
        for command in self.commands:
            if command.process.poll() is None:
                command.signal(signal.SIGCONT)
                command.kill()


def numbered_cases(count, **keys):
    """Cases that an echoing agent passes."""
    return [{"id": f"case-{n}", "input": f"question {n}", "expected": f"{n}"} | keys for n in range(count)]
