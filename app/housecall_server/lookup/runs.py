"""A run by its id, its address, or its suite's name, which stands for that suite's newest run."""

from sqlalchemy import ColumnElement, Connection, func, select

from housecall.protocol.suite.spec import DEFAULT_RUN_NAME
from housecall_server.db.database import Record
from housecall_server.db.tables import runs
from housecall_server.errors import NotFound
from housecall_server.lookup.matching import Address, Candidate, choose, only, read_address
from housecall_server.web.bodies import quoted

_COLUMNS = runs.c["id", "suite", "run", "target", "status"]
# More than a message lists.
_BY_ID = 20


def resolve_run(db: Connection, team_id: str, reference: str) -> str:
    """The run's id. Raises NotFound, or Invalid if several runs fit."""
    reference = reference.strip()
    found = _by_word(db, team_id, reference) if reference else None
    if found is None and (address := read_address(reference)):
        found = _by_address(db, team_id, reference, address)
    if found is None:
        raise NotFound(f'There is no run "{quoted(reference, 200)}". See the runs with: housecall runs list')
    return found


def _by_word(db: Connection, team_id: str, word: str) -> str | None:
    by_id = _unnamed(db, team_id, runs.c.id.startswith(word.lower(), autoescape=True))
    if any(one.id == word for one in by_id):
        return word
    return choose(word, by_id + _newest(db, team_id, of_each_target="/" in word), "runs")


def _by_address(db: Connection, team_id: str, reference: str, address: Address) -> str | None:
    if address.section == "suites":
        return choose(address.name, _newest(db, team_id), "runs", exactly=True) if address.name else None
    column = runs.c.id if address.section == "runs" else runs.c.session_id
    return only(reference, _unnamed(db, team_id, column == (address.id or "")), "runs")


def _unnamed(db: Connection, team_id: str, wanted: ColumnElement[bool]) -> list[Candidate]:
    query = select(*_COLUMNS).where(runs.c.team_id == team_id, wanted).order_by(runs.c.pk.desc()).limit(_BY_ID)
    return [_candidate(row) for row in db.execute(query)]


def _newest(db: Connection, team_id: str, *, of_each_target: bool = False) -> list[Candidate]:
    """Under SUITE, the runs that each suite was last started with. Under SUITE/TARGET, each target's newest."""
    last_of = select(func.max(runs.c.pk)).where(runs.c.team_id == team_id)
    last = runs.alias("last")
    together = select(*_COLUMNS).join(last, (last.c.session_id == runs.c.session_id) & (last.c.suite == runs.c.suite))
    started = together.where(last.c.pk.in_(last_of.group_by(runs.c.suite).correlate(None))).order_by(runs.c.pk)
    found = [_candidate(row, row.suite) for row in db.execute(started)]
    if of_each_target:
        each = select(*_COLUMNS).where(runs.c.pk.in_(last_of.group_by(runs.c.suite, runs.c.run).correlate(None)))
        found += [_candidate(row, f"{row.suite}/{row.run}") for row in db.execute(each.order_by(runs.c.pk))]
    return found


def _candidate(row: Record, *names: str) -> Candidate:
    name = row.suite if row.run == DEFAULT_RUN_NAME else f"{row.suite}/{row.run}"
    return Candidate(row.id, f"{name} on {row.target}, {row.status}", names)
