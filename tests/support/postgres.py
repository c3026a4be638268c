"""A throwaway PostgreSQL cluster, reached through a socket in its own folder."""

import itertools
import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psycopg


def find_programs():
    """The folder of the newest PostgreSQL that is installed, or None."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    initdb = debian[-1] if debian else shutil.which("initdb")
    return Path(initdb).parent if initdb else None


class Cluster:
    def __init__(self, folder):
        self._folder = folder
        self._numbers = itertools.count()

    def url(self, name):
        return f"postgresql://housecall@/{name}?host={self._folder}"

    def execute(self, statement):
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(statement)

    @contextmanager
    def database(self):
        """The address of a new, empty database."""
        name = f"test_{next(self._numbers)}"
        self.execute(f"CREATE DATABASE {name}")
        try:
            yield self.url(name)
        finally:
            self.execute(f"DROP DATABASE {name} WITH (FORCE)")


@contextmanager
def running_cluster(programs):
    # Not under pytest's own folder: another user cannot enter that, and its path is too long for a socket.
    with tempfile.TemporaryDirectory(prefix="housecall-pg-") as folder:
        options = {"cwd": folder}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            nobody = pwd.getpwnam("nobody")
            os.chown(folder, nobody.pw_uid, nobody.pw_gid)
            options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        data, log = Path(folder, "data"), Path(folder, "log")
        initdb = [programs / "initdb", "-D", data, "-U", "housecall", "-A", "trust", "-E", "UTF8", "--locale=C", "-N"]
        subprocess.run(initdb, check=True, stdout=subprocess.DEVNULL, **options)
        settings = ["listen_addresses=", "fsync=off", "full_page_writes=off", "synchronous_commit=off"]
        command = [programs / "postgres", "-D", data, "-k", folder, *(f"--{setting}" for setting in settings)]
        with log.open("wb") as output, subprocess.Popen(command, stdout=output, stderr=output, **options) as process:
            try:
                cluster = Cluster(folder)
                _wait_until_up(cluster, process, log)
                yield cluster
            finally:
                process.send_signal(signal.SIGQUIT)


def _wait_until_up(cluster, process, log):
    give_up = time.monotonic() + 60
    while process.poll() is None and time.monotonic() < give_up:
        try:
            return cluster.execute("SELECT 1")
        except psycopg.OperationalError:
            time.sleep(0.05)
    raise RuntimeError(f"PostgreSQL did not start:\n{log.read_text()}")
