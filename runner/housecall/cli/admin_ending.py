"""Show which keys and pairings a command will end, and ask before it does."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from typer import Option

from housecall.errors import UsageError

if TYPE_CHECKING:
    from housecall.protocol.wire.people import Credential

Keep = Annotated[
    list[str] | None, Option(metavar="KEY", help="Leave this one working, by its id, name or prefix. Repeatable.")
]
Yes = Annotated[bool, Option("--yes", help="Do not ask, even in a terminal.")]


def choose_kept(found: Sequence["Credential"], references: Sequence[str] | None) -> list[str]:
    """The ids of those that `--keep` names."""
    kept = []
    for reference in references or ():
        matches = [one.id for one in found if reference.strip().removesuffix("…") in (one.id, one.name, one.prefix)]
        if len(matches) != 1:
            choice = ", ".join(f"{one.id} ({one.name})" for one in found if not matches or one.id in matches)
            advice = f"Give one of: {choice}." if choice else "Nothing here can be kept."
            raise UsageError(f"A --keep fits {len(matches)} keys or pairings, so nothing was changed. {advice}")
        kept += matches
    return kept


def confirm_ending(deed: str, found: Sequence["Credential"], kept: Sequence[str], yes: bool) -> None:
    """Only a person at a terminal is asked: a script that ends access must not stop for an answer."""
    from housecall.cli.admin.prompts import confirm
    from housecall.cli.output.console import at_a_terminal, show
    from housecall.cli.output.listings import credential_table

    if found:
        show(credential_table(found, kept), stderr=True)
    if at_a_terminal() and not yes:
        confirm(deed, "")
