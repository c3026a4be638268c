"""Push, list and fetch the team's stored suites."""

import hashlib

from housecall.device.listing import listed, with_query
from housecall.device.server import Server
from housecall.device.sessions import store_cases
from housecall.errors import HousecallError, UsageError
from housecall.protocol.cases import StoredCases, load_cases
from housecall.protocol.runs import Page
from housecall.protocol.stored_suites import Pushed, StoredSuite, SuiteVersion
from housecall.protocol.suite import Suite
from housecall.protocol.text import well_formed


async def push_suite(server: Server, suite: Suite) -> Pushed:
    written = suite.as_written()
    if not suite.behavior:
        written["cases"] = await store_cases(server, written["cases"], 1)
    return await server.post("/suites", {"suite": written}, Pushed)


async def list_suites(server: Server, name: str | None = None) -> list[SuiteVersion]:
    """The newest version of each, or every version of one."""
    return await listed(server, "/suites", Page[SuiteVersion], name=name)


async def find_suite(server: Server, reference: str) -> StoredSuite:
    """By id, by its URL, or by NAME[@VERSION] or a part of the name."""
    if not reference.strip():
        raise UsageError("The suite's name is empty. See the stored suites with: housecall suites list")
    return await server.get(with_query("/lookup/suite", reference=well_formed(reference)), StoredSuite)


async def with_cases(server: Server, stored: StoredSuite) -> Suite:
    if not isinstance(named := stored.suite.cases, StoredCases):
        return stored.suite
    blob = await server.fetch("GET", f"/suites/{stored.id}/cases")
    if hashlib.sha256(blob).hexdigest() != named.sha256:
        raise HousecallError(f"The cases of {stored.reference} arrived damaged, so nothing was written. Pull again.")
    return stored.suite.model_copy(update={"cases": list(load_cases(blob))})
