"""Find an agent's program on this device, identify its build, and end the processes that it left running."""

import hashlib
import os
import re
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import psutil

from housecall.protocol.text import clip, printable

# Each round finds those born during the last. Too few, and a forker survives; too many, and a stuck one delays us.
_ROUNDS = 20


def expand_home(path: str, env: Mapping[str, str]) -> str:
    return env["HOME"] + path[1:] if path.partition("/")[0] == "~" and env.get("HOME") else path


def find_program(name: str, suite_dir: Path, env: Mapping[str, str]) -> Path | None:
    """A name is looked for on PATH, and a path in the suite's folder."""
    name = expand_home(name, env)
    found = shutil.which(suite_dir / name if "/" in name else name, path=env.get("PATH", os.defpath))
    return Path(found).absolute() if found else None


def version_in(printed: str) -> str:
    found = re.search(r"\d+\.\d+[\w.+-]*", printed)
    return clip(found[0] if found else printable(" ".join(printed.split())) or "unknown", 100)


def digest_of(program: Path, version: str) -> str:
    """A hash of the program and its version, since the program may be only a script that starts the real one."""
    with program.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.sha256(version.encode() + b"\x00")).hexdigest()


def kill_leftover_processes(home: Path) -> None:
    """Kill every process that inherited this HOME, which only one trial's agent was given."""
    for _ in range(_ROUNDS):
        found = False
        for pid in psutil.pids():
            with suppress(psutil.Error, OSError):
                if (process := psutil.Process(pid)).environ().get("HOME") == str(home):
                    process.kill()
                    found = True
        if not found:
            return
