"""`housecall admin …` for a team's people. These go through the API, so they work from any machine."""

import os
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from housecall.cli import options
from housecall.cli.admin_ending import Keep, Yes, choose_kept, confirm_ending
from housecall.cli.connected import connected
from housecall.cli.parsing import Commands
from housecall.cli.printing import print_done, print_link, print_list

if TYPE_CHECKING:
    from housecall.device.server import Server

app = Commands()

Role = Literal["admin", "member", "viewer"]
Person = Annotated[str, Argument(metavar="EMAIL", help="The person's email, or their id.")]
ExpiresIn = Annotated[str, Option(metavar="TIME", help="Such as 30m, 12h or 7d.")]


@app.command()
def users(as_json: options.Json = False) -> None:
    """List the team's accounts."""
    from housecall.device.listing import listed
    from housecall.protocol.people import User
    from housecall.protocol.runs import Page
    from housecall.reports.people import user_table

    found = connected(lambda server: listed(server, "/users", Page[User]))
    print_list(
        found, user_table, as_json, "Nobody has an account yet. Invite somebody with: housecall admin invite EMAIL"
    )


@app.command()
def invite(
    email: Annotated[str, Argument(metavar="EMAIL", help="With which they will sign in.")],
    role: Annotated[Role, Option(help="Viewers can only read.")] = "member",
    expires_in: ExpiresIn = "7d",
    as_json: options.Json = False,
) -> None:
    """Print a one-time link that makes an account."""
    from housecall.cli.admin_input import seconds_in
    from housecall.errors import UsageError
    from housecall.protocol.people import MAX_LINK_SECONDS, OneTimeLink, normal_email

    try:
        body = {"email": normal_email(email), "role": role, "expires_in": seconds_in(expires_in, MAX_LINK_SECONDS)}
    except ValueError as error:
        raise UsageError(f"EMAIL {error}.") from None
    _need_lasting_server()
    print_link(connected(lambda server: server.post("/invitations", body, OneTimeLink)), as_json)


@app.command()
def invitations(as_json: options.Json = False) -> None:
    """List the invitations that are still open."""
    from housecall.device.listing import listed
    from housecall.protocol.people import Invitation
    from housecall.protocol.runs import Page
    from housecall.reports.people import invitation_table

    found = connected(lambda server: listed(server, "/invitations", Page[Invitation]))
    print_list(found, invitation_table, as_json, "No invitation is open.")


@app.command()
def uninvite(person: Person, as_json: options.Json = False) -> None:
    """Withdraw an invitation."""
    from housecall.device.people import find_invitation
    from housecall.protocol.people import Invitation

    async def body(server: "Server") -> Invitation:
        path = f"/invitations/{(await find_invitation(server, person)).id}/revoke"
        return await server.post(path, None, Invitation, repeatable=False)

    withdrawn = connected(body)
    print_done(withdrawn, as_json, f"The invitation for {withdrawn.email} no longer works.")


@app.command()
def reset_link(person: Person, expires_in: ExpiresIn = "24h", as_json: options.Json = False) -> None:
    """Print a one-time link for choosing a new password."""
    from housecall.cli.admin_input import seconds_in
    from housecall.cli.console import say, show
    from housecall.device.people import credentials_of, find_user
    from housecall.protocol.people import MAX_LINK_SECONDS, OneTimeLink
    from housecall.reports.people import credential_table

    wanted = {"expires_in": seconds_in(expires_in, MAX_LINK_SECONDS)}

    async def body(server: "Server") -> OneTimeLink:
        user = await find_user(server, person)
        if found := await credentials_of(server, user):
            say("When the link is used, their own keys and pairings end, unless they keep them:")
            show(credential_table(found, [one.id for one in found if one.owner is None]), stderr=True)
        return await server.post(f"/users/{user.id}/reset-link", wanted, OneTimeLink)

    _need_lasting_server()
    print_link(connected(body), as_json)


@app.command()
def set_role(
    person: Person,
    role: Annotated[Role, Argument(metavar="ROLE", help="admin, member or viewer.")],
    as_json: options.Json = False,
) -> None:
    """Change what a person, and their keys, may do."""
    from housecall.device.people import find_user
    from housecall.protocol.people import User

    async def body(server: "Server") -> User:
        return await server.post(f"/users/{(await find_user(server, person)).id}/role", {"role": role}, User)

    user = connected(body)
    print_done(user, as_json, f"{user.email} has the role {user.role}.")


@app.command()
def deactivate(person: Person, keep: Keep = None, yes: Yes = False, as_json: options.Json = False) -> None:
    """End an account for good, with its keys and devices, and the keys of the team that it made."""
    from housecall.device.people import credentials_of, find_user
    from housecall.protocol.people import User

    async def body(server: "Server") -> User:
        user = await find_user(server, person)
        if user.deactivated_at:
            return user
        found = await credentials_of(server, user)
        kept = choose_kept([one for one in found if one.owner is None], keep)
        confirm_ending(f"This ends the account of {user.email}, for good.", found, kept, yes)
        return await server.post(f"/users/{user.id}/deactivate", {"keep": kept}, User)

    user = connected(body)
    print_done(user, as_json, f"{user.email} is deactivated: their sign-ins, keys, links and devices have ended.")


def _need_lasting_server() -> None:
    """A server that lives only for this command would put its own passing port in the link."""
    from housecall.device.connect import named_server
    from housecall.device.local_server import advertised
    from housecall.errors import UsageError
    from housecall.home import find_home

    home = find_home()
    if not (named_server(home, os.environ) or advertised(home) or os.environ.get("HOUSECALL_PUBLIC_URL")):
        raise UsageError("A link needs a server to open it on. Start `housecall serve`, or log in to your team's.")
