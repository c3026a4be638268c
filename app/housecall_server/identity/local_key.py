"""The admin key that the server keeps in its home folder, for commands on the same machine."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import URL, Connection

from housecall_server.core.db.database import Database
from housecall_server.core.disk import private_file
from housecall_server.core.home import setup_transaction
from housecall_server.identity import keys


def local_key(db: Connection, home: Path) -> str:
    """Return the local team's admin key from the home folder, replacing it if it is no longer valid."""
    team_id = keys.ensure_team(db, keys.LOCAL_TEAM)
    path = home / "local-key"
    with suppress(FileNotFoundError):
        key = path.read_text("ascii", errors="replace").strip()
        caller = keys.find_caller(db, key)
        if caller and (caller.team_id, caller.role) == (team_id, "admin"):
            return key
    key = keys.create_key(db, team_id, "admin", name=keys.LOCAL_KEY)
    with private_file(path) as file:
        file.write(f"{key}\n".encode())
    return key


@dataclass
class LocalKeyRenewer:
    """Replaces the local key if it is revoked while the server runs. Otherwise local commands would be locked out."""

    database: Database
    home: Path
    url: URL
    key: str
    on_new_key: Callable[[str], None]

    async def step(self) -> None:
        if await self.database.read(keys.find_caller, self.key) is None:
            key = await asyncio.to_thread(self._replace)
            self.on_new_key(key)
            self.key = key

    def _replace(self) -> str:
        with setup_transaction(self.home, self.url) as db:
            return local_key(db, self.home)
