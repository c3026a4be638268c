"""The server on this machine: the one place where the runner imports it."""

import asyncio
import gc
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock, Timeout

from housecall.errors import UsageError
from housecall.protocol.base import WireModel
from housecall.protocol.text import dump_json
from housecall.system.files import write_private

if TYPE_CHECKING:
    from housecall.protocol.wire.people import Credential, User


class Access(WireModel):
    url: str
    api_key: str


@contextmanager
def _server() -> Iterator[Any]:
    # Modules live for ever, so the collector need not walk them, now or later.
    gc.disable()
    try:
        from housecall_server import entry
    except ModuleNotFoundError as error:
        raise UsageError(
            f"This install has no server ({error.name} is missing). "
            "To use your team's, run `housecall login URL`, or set HOUSECALL_URL and HOUSECALL_API_KEY. "
            "To run or manage one here, install the full package in Housecall's checkout: "
            "pip uninstall housecall-runner && pip install ."
        ) from None
    finally:
        gc.freeze()
        gc.enable()
    try:
        yield entry
    except entry.StartupError as error:
        raise UsageError(str(error)) from None


@asynccontextmanager
async def embedded(home: Path) -> AsyncIterator[Access]:
    """The real server, on a free loopback port, for the length of the block."""
    with _server() as entry, ExitStack() as stack:
        access = stack.enter_context(entry.embedded(home))
        try:
            yield Access(url=access.url, api_key=access.api_key)
        finally:
            # Off the loop, which has to close our connections while the server waits for them.
            await asyncio.to_thread(stack.close)


def serve(home: Path, host: str, port: int, on_ready: Callable[[str, str | None], None]) -> None:
    """Serve until stopped, and meanwhile let this home's other commands find the server.

    `on_ready` gets its address, and the link for the first admin if it has no user.
    """
    lock = _advertisement_lock(home)

    def publish(access: Any) -> None:
        if lock.is_locked:
            write_private(home / "server.json", dump_json(Access(url=access.url, api_key=access.api_key)))

    with _server() as entry, ExitStack() as stack:

        def advertise(access: Any, first_admin_link: str | None) -> None:
            with suppress(Timeout):  # another server on this home is advertised already
                stack.enter_context(lock.acquire(timeout=0.5))
                stack.callback((home / "server.json").unlink, missing_ok=True)
            publish(access)
            on_ready(access.url, first_admin_link)

        entry.serve(home, host, port, advertise, publish)


def advertised(home: Path) -> Access | None:
    """The `serve` that is up on this home. Its lock proves that it lives, so the key never goes to a stranger."""
    path = home / "server.json"
    if not path.exists():
        return None
    with suppress(Timeout), _advertisement_lock(home).acquire(timeout=0.01, poll_interval=0.005):
        path.unlink(missing_ok=True)
    try:
        return Access.model_validate_json(path.read_bytes())
    except (OSError, ValueError):
        return None


def _advertisement_lock(home: Path) -> FileLock:
    return FileLock(home / "server.lock", thread_local=False)


def create_key(home: Path, team: str | None, role: str, name: str | None, seconds: float | None) -> str:
    with _server() as entry:
        return str(entry.create_key(home, team, role, name, seconds))


def create_user(
    home: Path, team: str | None, email: str, name: str | None, role: str | None, ask_password: Callable[[], str]
) -> "User":
    with _server() as entry:
        user: User = entry.create_user(home, team, email, name, role, ask_password)
        return user


def reset_password(
    home: Path, email: str, ask_password: Callable[[], str], ask_what_to_keep: Callable[[list["Credential"]], list[str]]
) -> None:
    with _server() as entry:
        entry.reset_password(home, email, ask_password, ask_what_to_keep)


def migrate(home: Path) -> str:
    with _server() as entry:
        return str(entry.migrate(home))


def rotate_secret(home: Path) -> str:
    with _server() as entry:
        return str(entry.rotate_secret(home))


def backup(home: Path, file: Path, say: Callable[[str], None]) -> None:
    with _server() as entry:
        entry.backup(home, file, say)


def restore(home: Path, file: Path, say: Callable[[str], None]) -> None:
    with _server() as entry:
        entry.restore(home, file, say)


def prune(home: Path, say: Callable[[str], None], **terms: Any) -> None:
    with _server() as entry:
        entry.prune(home, say, **terms)
