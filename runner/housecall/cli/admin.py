"""`housecall admin …`."""

from typing import Annotated, Literal

import typer
from typer import Option

app = typer.Typer(help="Manage the server's database.", no_args_is_help=True, rich_markup_mode=None)

Role = Annotated[Literal["admin", "member", "viewer"], Option(help="Viewers can only read.")]
Team = Annotated[str | None, Option(metavar="NAME", help="Made if it is new. Default: the local team.")]


@app.command()
def create_key(team: Team = None, role: Role = "admin") -> None:
    """Make an API key, and print it this once. Works straight on the database."""
    from housecall.device import local_server
    from housecall.home import find_home

    print(local_server.create_key(find_home(), team, role))


@app.command()
def migrate() -> None:
    """Bring the database up to this version's schema."""
    from housecall.device import local_server
    from housecall.home import find_home

    print(local_server.migrate(find_home()))
