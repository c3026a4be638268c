"""The ports that a project's own processes listen on, read from the process table without any connection."""

import ipaddress
import os
import socket
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path, PurePath

import psutil

from housecall.suites.project import PROJECT_FILE

_Address = tuple[str, int]
_PROJECT_MARKS = (".git", PROJECT_FILE)


@dataclass(frozen=True)
class Listener:
    """A port of the project. If `passed_over` gives a reason, it must not be contacted."""

    origin: str
    process: str  # its name and id. Never its arguments, which may hold a key
    passed_over: str | None
    holders: tuple[psutil.Process, ...]

    def is_busy(self) -> bool:
        """Whether one of its threads is at work or waits for a processor, so that an answer may be on its way."""
        for process in self.holders:
            with suppress(psutil.Error, OSError):
                threads = [psutil.Process(thread.id) for thread in process.threads()] if psutil.LINUX else [process]
                if any(thread.status() in (psutil.STATUS_RUNNING, psutil.STATUS_DISK_SLEEP) for thread in threads):
                    return True
        return False


def is_too_wide(project: Path) -> bool:
    """Whether this is a folder such as the home, in which unrelated programs run too."""
    return Path.home().resolve().is_relative_to(project) or project == Path(tempfile.gettempdir()).resolve()


def find_listeners(project: Path) -> list[Listener]:
    """One for each port, however many workers share it. `project` is a resolved path."""
    if is_too_wide(project):
        return []
    holders: defaultdict[_Address, list[psutil.Process]] = defaultdict(list)
    for process in _started_in(project):
        for address in _listening(process):
            holders[address].append(process)
    everyones = _all_listening() if holders else []
    listeners: dict[tuple[int, int], Listener] = {}
    # IPv4 comes first, so a process that listens on both is reached by it.
    for (ip, port), processes in sorted(holders.items(), key=lambda item: (":" in item[0][0], item[0])):
        with suppress(psutil.Error):  # it has ended meanwhile
            owner = _first_holder(processes[0], (ip, port))
            if not _is_in(owner, project):
                continue
            ours = {process.pid for (_, other), group in holders.items() if other == port for process in group}
            host = _host(ip)
            shared = any(at[1] == port and _host(at[0]) == host and not _within(pid, ours) for at, pid in everyones)
            why = "another program listens on the same port" if shared else _objection(owner, host)
            origin = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
            if (port, owner.pid) not in listeners or listeners[port, owner.pid].passed_over:
                listeners[port, owner.pid] = Listener(origin, f"{owner.name()}, pid {owner.pid}", why, tuple(processes))
    return list({listener.origin: listener for _, listener in sorted(listeners.items())}.values())


def _started_in(project: Path) -> Iterator[psutil.Process]:
    return (process for process in psutil.process_iter() if process.pid != os.getpid() and _is_in(process, project))


def _is_in(process: psutil.Process, project: Path) -> bool:
    """Whether it is this user's, and its folder is in the project but not in another project inside it."""
    try:
        folder = Path(process.cwd())
        if not folder.is_relative_to(project) or _user(process) != _user(psutil.Process()):
            return False
    except (psutil.Error, OSError):
        return False
    between = [folder, *folder.parents][: len(folder.parts) - len(project.parts)]
    return not any(os.path.lexists(inner / mark) for inner in between for mark in _PROJECT_MARKS)


def _user(process: psutil.Process) -> int | str:
    return process.uids().real if os.name == "posix" else process.username()


def _listening(process: psutil.Process) -> set[_Address]:
    try:
        sockets = process.net_connections("tcp")
    except (psutil.Error, OSError):
        return set()
    return {(one.laddr.ip, one.laddr.port) for one in sockets if one.status == psutil.CONN_LISTEN}


def _all_listening() -> list[tuple[_Address, int | None]]:
    try:
        sockets = psutil.net_connections("tcp")
    except (psutil.Error, OSError):  # macOS shows this table to root alone
        return []
    return [((one.laddr.ip, one.laddr.port), one.pid) for one in sockets if one.status == "LISTEN" and one.laddr]


def _first_holder(process: psutil.Process, address: _Address) -> psutil.Process:
    """A reloader opens the socket and its workers inherit it, so the reloader's folder says whose it is."""
    while (parent := process.parent()) and address in _listening(parent):
        process = parent
    return process


def _within(pid: int | None, family: set[int]) -> bool:
    """Whether the process is one of these, or a descendant of one. A pid of None is another user's process."""
    if pid is None or pid in family:
        return pid is not None
    try:
        return any(parent.pid in family for parent in psutil.Process(pid).parents())
    except psutil.NoSuchProcess:
        return True  # a worker that has just been replaced holds nothing any more


def _host(ip: str) -> str:
    """Where to connect, to reach a socket that is bound to this address."""
    if ip == "::":
        with suppress(OSError), socket.socket(socket.AF_INET6) as probe:
            probe.bind(("::1", 0))  # many containers have no IPv6 loopback
            return "::1"
    return "127.0.0.1" if ip in ("0.0.0.0", "::") else ip.removeprefix("::ffff:")


def _objection(process: psutil.Process, host: str) -> str | None:
    words = process.cmdline()
    programs = words[:2] + [word for flag, word in pairwise(words[:5]) if flag == "-m"]
    if any(PurePath(word).name in ("housecall", "housecall.exe") for word in programs):
        return "it is Housecall's own server"
    if any(PurePath(word).parts[-2:] == ("debugpy", "adapter") for word in words[:4]):
        return "it is a debugger, which a connection would disturb"
    return None if ipaddress.ip_address(host).is_loopback else "it does not listen on loopback"
