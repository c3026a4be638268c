"""What Tab offers as a value. Nothing here asks a server, since a shell waits for the answer."""

from typing import get_args


def behaviors() -> list[str]:
    from housecall.behaviors.library import built_in

    return list(built_in())


def providers() -> list[str]:
    from housecall.protocol.providers import TITLES

    return list(TITLES)


def tools() -> list[str]:
    from housecall.protocol.agent_target import Tools

    return list(get_args(Tools))
