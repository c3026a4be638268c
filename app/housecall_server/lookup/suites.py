"""A stored suite's version by its id, its address, or NAME[@VERSION]. A name alone stands for the newest."""

import re

from sqlalchemy import Connection, select

from housecall_server.db.suite_tables import suite_versions
from housecall_server.errors import NotFound
from housecall_server.lookup.matching import Candidate, choose, read_address
from housecall_server.web.bodies import quoted

_VERSIONED = re.compile(r"(.+)@v?([0-9]{1,9})")
_PLURAL = "stored suites"


def resolve_suite(db: Connection, team_id: str, reference: str) -> str:
    """The version's id. Raises NotFound, or Invalid if several suites fit."""
    reference = reference.strip()
    query = select(*suite_versions.c["id", "name", "version"]).where(suite_versions.c.team_id == team_id)
    rows = db.execute(query.order_by(suite_versions.c.name, suite_versions.c.version)).all()
    newest = {row.name: row for row in rows}
    candidates = [
        Candidate(row.id, f"{row.name}@{row.version}", (row.name,) if newest[row.name] is row else ()) for row in rows
    ]
    # First, because a suite may itself be called "plan@2".
    found = choose(reference, candidates, _PLURAL, exactly=True)
    versioned = None if found else _VERSIONED.fullmatch(reference)
    if versioned and (suite_id := choose(versioned[1], candidates, _PLURAL)):
        name, number = next(row.name for row in rows if row.id == suite_id), int(versioned[2])
        if not (found := next((row.id for row in rows if (row.name, row.version) == (name, number)), None)):
            raise NotFound(f'"{name}" has no version {number}. Its newest is {newest[name].version}.')
    if not found and reference:
        found = choose(reference, candidates, _PLURAL)
    if not found and (address := read_address(reference)) and address.section == "suites":
        found = choose(address.id or address.name or "", candidates, _PLURAL, exactly=True)
    if not found:
        raise NotFound(f'There is no stored suite "{quoted(reference, 200)}". See them with: housecall suites list')
    return found
