"""Start `housecall` as a fork of a process that has done its imports, which are most of a short command's time.

Each command is still a process of its own, with its own folder, environment, files, signals and exit code.
With `--cold`, and wherever a test names HOUSECALL itself, the installed script starts instead.
"""

import atexit
import functools
import json
import os
import select
import signal
import socket
import subprocess
import sys
from contextlib import suppress

# The interpreter or a library reads these as it starts, so a fork would not see them.
_READ_AT_START = ("PYTHON", "SSL_", "LC_", "TZ", "LD_")
_LANG = "C.UTF-8"
_PRELOADED = """
housecall.cli.main housecall.cli.local housecall.cli.remote housecall.cli.handoff housecall.cli.behavior_run
housecall.device.daemon housecall.providers.price_list housecall_server.entry housecall_server.team_routes
jsonschema regex uvloop sqlalchemy.dialects.sqlite
"""

cold = False


def popen(argv, cwd, env, stdout, stderr):
    if cold or env.get("LANG") != _LANG or any(name.startswith(_READ_AT_START) for name in env):
        return subprocess.Popen(argv, cwd=cwd, env=env, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr)
    return Fork(argv, cwd, env, stdout, stderr)


class Fork:
    """As much of Popen as the tests use."""

    def __init__(self, argv, cwd, env, stdout, stderr):
        self.args, self.returncode = argv, None
        self._line, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            order = json.dumps([argv, os.fspath(cwd), {name: os.fspath(value) for name, value in env.items()}])
            socket.send_fds(_parent(), [order.encode()], [theirs.fileno(), stdout.fileno(), stderr.fileno()])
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
        argv, env = [sys.executable, "-P", __file__], {"PATH": os.environ["PATH"], "LANG": _LANG}
        process = subprocess.Popen(argv, cwd="/", env=env, stdin=theirs, stdout=subprocess.DEVNULL)
    atexit.register(process.wait)
    atexit.register(ours.close)
    return ours


def _preload():
    import gc
    import importlib

    from housecall.protocol.base import Envelope, Spec

    gc.disable()
    for name in _PRELOADED.split():
        importlib.import_module(name)
    models = [Envelope, Spec]
    for model in models:
        model.model_rebuild(raise_errors=False)
        models += model.__subclasses__()
    gc.freeze()
    gc.enable()


def _fork_on_order():
    """Returns only in a fork, which by then looks as the command would if it had been started."""
    orders = socket.socket(fileno=0)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while True:
        order, files, _, _ = socket.recv_fds(orders, 2**18, 3)
        if not order:
            os._exit(0)
        if not os.fork():
            break
        for file in files:
            os.close(file)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    line, stdout, stderr = files
    for file, number in ((os.open(os.devnull, os.O_RDONLY), orders.detach()), (stdout, 1), (stderr, 2)):
        os.dup2(file, number)
        os.close(file)
    if command := os.fork():
        with suppress(OSError):
            os.write(line, b"%d" % command)
            os.write(line, b"%d" % os.waitstatus_to_exitcode(os.waitpid(command, 0)[1]))
        os._exit(0)
    os.close(line)
    sys.argv, cwd, env = json.loads(order)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)


if __name__ == "__main__":
    _preload()
    _fork_on_order()
    from housecall.cli.main import main

    main()
