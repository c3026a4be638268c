"""Start `housecall` as a fork of a process that has done its imports, which are most of a short command's time.

Each command is still a process of its own, with its own folder, environment, files, signals and exit code.
A fork cannot show a missing import. So the installed script starts instead in a test with the `cold` fixture, in a
run with `--cold`, and wherever a test hands HOUSECALL to `subprocess`.
"""

import atexit
import functools
import json
import os
import re
import select
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

# The interpreter or a library reads these as it starts, so a fork would not see them. It does heed PYTHONPATH.
_READ_AT_START = re.compile("PYTHON(?!PATH$)|SSL_CERT_DIR|LC_|TZ|LD_")
_LANG = "C.UTF-8"
_ON_ITS_TERMINAL = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"

cold = False
address = None  # of a parent that another process started


def popen(argv, cwd, env, stdout=None, stderr=None, stdin=None, *, terminal=False):
    """Each stream is a file or its number. With `terminal`, stdin is all three, and typing Ctrl-C there interrupts."""
    with Path(os.devnull).open("r+b") as nothing:
        files = [nothing if file is None else file for file in (stdin, stdout, stderr)]
        files = [file if isinstance(file, int) else file.fileno() for file in files]
        if cold or env.get("LANG") != _LANG or any(map(_READ_AT_START.match, env)):
            argv = [sys.executable, "-c", _ON_ITS_TERMINAL, *argv] if terminal else argv
            return subprocess.Popen(argv, cwd=cwd, env=env, stdin=files[0], stdout=files[1], stderr=files[2])
        return Fork(argv, cwd, env, files, terminal)


class Fork:
    """As much of Popen as the tests use."""

    def __init__(self, argv, cwd, env, files, terminal):
        self.args, self.returncode = argv, None
        self._line = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._line.connect(address or start_parent())
        socket.send_fds(self._line, [json.dumps([argv, cwd, env, terminal], default=os.fspath).encode()], files)
        self.pid = int(self._line.recv(32))

    def poll(self):
        with suppress(subprocess.TimeoutExpired):
            self.wait(0)
        return self.returncode

    def wait(self, timeout=None):
        if self.returncode is None:
            waiting = select.poll()
            waiting.register(self._line, select.POLLIN)
            if not waiting.poll(None if timeout is None else timeout * 1000):
                raise subprocess.TimeoutExpired(self.args, timeout)
            with self._line:
                self.returncode = int(self._line.recv(32))
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


@functools.cache
def start_parent():
    """Its address. It ends when its standard input does, and so never outlives this process."""
    folder = tempfile.mkdtemp(prefix="housecall-forks-")  # pytest's own folder can be too long for a socket
    path = f"{folder}/orders"
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as orders:
        orders.bind(path)
        orders.listen()
        process = subprocess.Popen(
            [sys.executable, "-m", "tests.support.speed.warm", str(orders.fileno())],
            cwd=Path(__file__).parents[3],
            env={"PATH": os.environ["PATH"], "LANG": _LANG},
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            pass_fds=[orders.fileno()],
        )
    _write_relay(path)
    atexit.register(shutil.rmtree, folder)
    atexit.register(process.wait)
    atexit.register(process.kill)
    return path


def _write_relay(address):
    """A program that orders a fork with its own arguments and streams, and ends with it. It passes on no signal."""
    relay = Path(address).with_name("housecall")
    words = [sys.executable, "-IS", __file__, address, str(Path(sys.executable).with_name("housecall"))]
    relay.write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n')
    relay.chmod(0o700)


def shell_path(rest):
    """A PATH with this environment's programs first, as in a user's shell. Its `housecall` is a fork."""
    relays = [] if cold else [Path(address or start_parent()).parent]
    return os.pathsep.join(map(str, [*relays, Path(sys.executable).parent, rest]))


if __name__ == "__main__":
    _, address, *argv = sys.argv
    sys.exit(popen(argv, str(Path.cwd()), dict(os.environ), 1, 2, 0).wait())
