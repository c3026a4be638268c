"""Suites that a team keeps on its server, as versions that never change."""

from datetime import datetime
from typing import Annotated, Any

from pydantic import Field, field_serializer

from housecall.protocol.base import Envelope, Spec
from housecall.protocol.suite import Suite

MAX_REFERENCE_CHARS = 2000

# An id, a dashboard address, or a name or a part of one.
Reference = Annotated[str, Field(min_length=1, max_length=MAX_REFERENCE_CHARS, pattern=r"^[^\x00]*$")]


class PushRequest(Spec):
    suite: Suite


class SuiteVersion(Envelope):
    """`targets` is empty if the suite leaves that to the device. `needs_exec` says why it needs --allow-exec."""

    id: str
    name: str
    version: int
    url: str
    sha256: str
    cases: int
    targets: list[str]
    judge: str | None
    needs_exec: str | None
    pushed_by: str
    created_at: datetime

    @property
    def reference(self) -> str:
        return f"{self.name}@{self.version}"


class Pushed(SuiteVersion):
    """`created` is false if the newest version already had this content."""

    created: bool


class StoredSuite(SuiteVersion):
    """The suite's cases are named by their hash, and have a route of their own."""

    suite: Suite

    @field_serializer("suite")
    def _as_written(self, suite: Suite) -> dict[str, Any]:
        """A default that was spelt out would count as written, and so change the cases' hashes."""
        return suite.as_written()
