"""Find the living descendants of a child, also those that moved to another process group.

This reads Linux's /proc. Elsewhere it finds nobody, and only the child's own groups are ended.
"""

import os
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple


class Member(NamedTuple):
    pid: int
    parent: int
    group: int
    born: int  # tells a process from a later one with the same id


class Family:
    """Remembers whom it has seen, since a descendant cannot be traced once its parent has died."""

    def __init__(self, anchor: int) -> None:
        self._anchor = anchor
        self._seen: set[tuple[int, int]] = set()

    def living(self, groups: Collection[int]) -> list[Member]:
        """Everyone in the groups, or descended from someone who is or was, apart from the anchor."""
        pids = [pid for pid in _all_pids() if pid != self._anchor]
        # Asking for a group is far cheaper than reading a status, and most children leave nobody behind.
        if not self._seen and not any(_group_of(pid) in groups and _read(pid) for pid in pids):
            return []
        everyone = [member for pid in pids if (member := _read(pid))]
        children = defaultdict(list)
        for member in everyone:
            children[member.parent].append(member)
        queue = [member for member in everyone if member.group in groups or (member.pid, member.born) in self._seen]
        found: dict[int, Member] = {}
        while queue:
            member = queue.pop()
            if member.pid not in found:
                found[member.pid] = member
                queue += children[member.pid]
                queue += [other for other in everyone if other.group == member.pid]
        self._seen = {(member.pid, member.born) for member in found.values()}
        return list(found.values())


def can_trace() -> bool:
    try:
        # A /proc that belongs to another PID namespace names other processes than our signals would reach.
        return Path("/proc/self").readlink().name == str(os.getpid())
    except OSError:
        return False


def _all_pids() -> list[int]:
    try:
        return [int(name) for name in os.listdir("/proc") if name.isdigit()] if can_trace() else []  # noqa: PTH208
    except OSError:
        return []


def _group_of(pid: int) -> int | None:
    try:
        return os.getpgid(pid)
    except OSError:
        return None


def _read(pid: int) -> Member | None:
    try:
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    except OSError:
        return None
    if len(fields) < 20 or fields[0] in (b"Z", b"X"):
        return None
    return Member(pid, parent=int(fields[1]), group=int(fields[2]), born=int(fields[19]))
