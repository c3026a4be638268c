"""How much memory does one server need for thousands of idle runners? Linux only."""

import asyncio
import os
import re
import sys
import time
from pathlib import Path

from sqlalchemy import func, select

from benchmarks.capacity.rig import NewRig, each_database, parser_for
from housecall_server.core.tables.identity import runners

GOAL_MEGABYTES = 500


def peak_megabytes(pid: int) -> float:
    [kibibytes] = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(kibibytes) * 1024 / 1e6


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


async def measure(database: str, new_rig: NewRig, count: int, seconds: float) -> float:
    async with new_rig() as rig:
        pid = rig.server.pid
        empty, at_start = peak_megabytes(pid), cpu_seconds(pid)
        await rig.connect(count)
        connected = cpu_seconds(pid)
        await asyncio.sleep(seconds)
        idle_share = (cpu_seconds(pid) - connected) / seconds
        with rig.transaction() as db:
            online = db.scalar(select(func.count()).where(runners.c.online_until > time.time()))
        if online != count:
            sys.exit(f"Only {online} of {count} runners count as online.")
        await rig.queue(labels={"number": str(count - 1)})
        await rig.execute(await rig.next_job())
        peak = peak_megabytes(pid)
    connecting = 1000 * (connected - at_start) / count
    print(f"| {database} | {empty:.0f} MB | {peak:.0f} MB | {connecting:.1f} ms | {idle_share:.1%} |", flush=True)
    return peak


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--runners", type=int, default=5000)
    parser.add_argument("--seconds", type=float, default=20, help="how long they idle; each is pinged every 15")
    options = parser.parse_args()
    print(f"| Database | No runner | Peak with {options.runners:,} | CPU to connect one | Of a core, while idle |")
    print("|---|---|---|---|---|")
    worst = max(
        asyncio.run(measure(*database, options.runners, options.seconds))
        for database in each_database(options.database)
    )
    if worst >= GOAL_MEGABYTES:
        sys.exit(f"The server took {worst:.0f} MB. The goal is under {GOAL_MEGABYTES}.")


if __name__ == "__main__":
    main()
