"""Start `housecall` as a fork of a process that has done its imports, which are most of a short command's time.

Each command is still a process of its own, with its own folder, environment, files, signals and exit code.
With `--cold`, and wherever a test hands HOUSECALL to `subprocess` or a shell, the installed script starts instead.
"""

import atexit
import functools
import json
import os
import re
import select
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

# The interpreter or a library reads these as it starts, so a fork would not see them. It does heed PYTHONPATH.
_READ_AT_START = re.compile("PYTHON(?!PATH$)|SSL_CERT_DIR|LC_|TZ|LD_")
_LANG = "C.UTF-8"
_ROOT = Path(__file__).parents[2]
_ON_ITS_TERMINAL = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"

cold = False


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
        self._line, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            order = json.dumps([argv, cwd, env, terminal], default=os.fspath)
            socket.send_fds(_parent(), [order.encode()], [theirs.fileno(), *files])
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
def _parent():
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        argv, env = [sys.executable, "-m", "tests.support.warm"], {"PATH": os.environ["PATH"], "LANG": _LANG}
        process = subprocess.Popen(argv, cwd=_ROOT, env=env, stdin=theirs, stdout=subprocess.DEVNULL)
    atexit.register(process.wait)
    atexit.register(ours.close)
    return ours
