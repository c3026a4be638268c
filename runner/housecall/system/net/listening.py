"""Identify the processes that listen on a port of this machine, so that a restart of them shows."""

from contextlib import suppress

import psutil


def processes_listening_on(port: int) -> list[str]:
    """Each by its id and start time. Those that this user may not inspect are left out. This blocks."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if any(
                each.status == psutil.CONN_LISTEN and each.laddr.port == port for each in process.net_connections("tcp")
            ):
                found.append(f"{process.pid} {process.create_time():.0f}")
    return sorted(found)
