"""Where generated stages are kept, so that they are paid for once and runs stay comparable case by case."""

from typing import Any, Protocol


class Store(Protocol):
    """Keys are SHA-256 hex digests of all that decides a value. Values come back from a server: validate them."""

    async def get(self, key: str) -> dict[str, Any] | None: ...

    async def put(self, key: str, value: dict[str, Any]) -> dict[str, Any]:
        """The value to go on with, which is another's if that was stored first."""
