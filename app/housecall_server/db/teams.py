"""The lock under which a team's small tables change."""

from sqlalchemy import Connection, select

from housecall_server.db.tables import teams


def lock_team(db: Connection, team_id: str) -> None:
    """Until the transaction ends, so that what is read next is still true when it is written."""
    db.execute(select(teams.c.id).where(teams.c.id == team_id).with_for_update(key_share=True))
