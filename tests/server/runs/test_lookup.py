"""A run or a stored suite by its id, its address or its name."""

import re

from tests.support.server import suite


async def found(server, kind, reference):
    return (await server.get(f"/lookup/{kind}", reference=reference))["id"]


async def listed(server, kind, reference):
    return set(re.findall(r"^  (\w{14})  ", await server.get(f"/lookup/{kind}", 422, reference=reference), re.M))


async def test_both_kinds_go_by_exact_name_then_prefix_then_substring(server):
    async def run(name):
        return await server.queue(suite(name=name))

    async def stored(name):
        return (await server.post("/suites", {"suite": suite(name=name)}))["id"]

    for kind, make in (("run", run), ("suite", stored)):
        ids = {name: await make(name) for name in ("loans", "loans-eu", "Loans", "old loans-us", "100% Über")}
        for reference, name in {
            "loans": "loans",
            "Loans": "Loans",
            " loans-e ": "loans-eu",
            "LOANS-": "loans-eu",
            "-us": "old loans-us",
            "über": "100% Über",
            "%": "100% Über",
            ids["loans"]: "loans",
            ids["loans-eu"][:8].upper(): "loans-eu",
            f"{server.url}/{kind}s/{ids['Loans']}/?view=details#top": "Loans",
            f"https://proxy.example/evals/api/v1/{'eval-runs' if kind == 'run' else 'suites'}/{ids['loans']}": "loans",
            f"{server.url}/suites?name=old+loans-us": "old loans-us",
        }.items():
            assert await found(server, kind, reference) == ids[name], (kind, reference)
        assert await listed(server, kind, "loa") == {ids["loans"], ids["loans-eu"], ids["Loans"]}
        assert await listed(server, kind, "oans-") == {ids["loans-eu"], ids["old loans-us"]}
        for absent in ("_", " ", "http://[", f"{server.url}/{kind}s/", f"{server.url}/{kind}s/{ids['loans'][:9]}"):
            assert "There is no" in await server.get(f"/lookup/{kind}", 404, reference=absent), absent
        await server.as_team("other").get(f"/lookup/{kind}", 404, reference="loans")


async def test_a_suites_name_is_its_newest_run_and_a_matrix_is_listed(server):
    await server.queue()
    newest = await server.queue()
    assert await found(server, "run", "greetings") == newest
    assert await found(server, "run", f"{server.url}/runs/{newest}/trials/1") == newest
    matrix = await server.post("/eval-runs", {"suite": suite(targets={"old": "a", "new": "b"})})
    old, new = (run["id"] for run in matrix["runs"])
    assert await listed(server, "run", "greetings") == {old, new}
    assert await listed(server, "run", f"{server.url}/sessions/{matrix['session_id']}") == {old, new}
    latest = await server.queue()
    assert [await found(server, "run", name) for name in ("greet", "greetings/old", "/new")] == [latest, old, new]


async def test_a_version_follows_an_at_sign_unless_that_is_part_of_a_name(server):
    named = [("plan", 1), ("plan", 2), ("plan", 3), ("plan@2", 1)]
    one, _, three, odd = [(await server.post("/suites", {"suite": suite(n, name=name)}))["id"] for name, n in named]
    wanted = {"plan": three, "plan@1": one, "plan@v1": one, one: one, "plan@2": odd, "plan@2@1": odd}
    assert {reference: await found(server, "suite", reference) for reference in wanted} == wanted
    assert "no version 9. Its newest is 3" in await server.get("/lookup/suite", 404, reference="plan@9")
