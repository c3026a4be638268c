"""Ways to watch real processes, and a project with Python code in it."""

import asyncio
import gc
import os
import textwrap
import uuid
from contextlib import suppress

import psutil

from housecall.system.processes.python.pool import PythonPool
from housecall.targets.base import TrialContext


async def eventually(condition):
    """The condition's first true value, for what happens in another process."""
    async with asyncio.timeout(30):
        while not (value := condition()):
            await asyncio.sleep(0.01)
    return value


class Marked:
    """Finds every process that descends from a test's child, by a variable that they all inherit."""

    def __init__(self):
        self._mark = uuid.uuid4().hex
        self.env = {**os.environ, "TEST_MARK": self._mark}

    def living(self):
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("TEST_MARK") == self._mark and process.status() != psutil.STATUS_ZOMBIE:
                    found.append(process)
        return found


def open_files():
    gc.collect()  # or an earlier test's garbage could close its files between two counts
    return psutil.Process().num_fds()


async def said(child, text):
    await eventually(lambda: text in child.stdout.last_lines())


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text))


def pool_in(project, files, *, env=None, suite_dir=None):
    write(project, files)
    inherited = {name: value for name, value in os.environ.items() if name not in ("VIRTUAL_ENV", "CONDA_PREFIX")}
    return PythonPool(project, suite_dir or project, inherited | (env or {}))


def trial_in(folder, *, timeout=30, metadata=None):
    name = uuid.uuid4().hex
    return TrialContext(conversation_id=name, timeout=timeout, metadata=metadata or {}, folder=folder / "trials" / name)


async def ask(agent, trial, message="hi", history=()):
    async with agent.converse(trial) as conversation:
        return await conversation.send(message, history)
