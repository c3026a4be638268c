"""A change that would break a user's program fails here. An addition only has to be put in the snapshot."""

import json
from inspect import Parameter, Signature
from types import SimpleNamespace
from typing import Annotated, Literal

import pytest
import typer
from fastapi import Depends, FastAPI, Query
from fastapi.security import HTTPBearer
from pydantic import BaseModel, ConfigDict, Field, create_model

from tests.upgrades import interface
from tests.upgrades.breaks import command_breaks, python_breaks
from tests.upgrades.openapi_breaks import openapi_breaks


def test_nothing_that_the_snapshot_promises_is_broken():
    promised, today = json.loads(interface.SNAPSHOT.read_text()), interface.today()
    assert all(promised.values())
    assert interface.breaks(promised, today) == [], "Undo it, or accept it with: python -m tests.upgrades.interface"
    # Seen backwards, an addition is a removal. One that is not in the snapshot could be taken away again unnoticed.
    unprotected = [each.removesuffix(" is gone") for each in interface.breaks(today, promised) if " is gone" in each]
    assert unprotected == [], "Add them to the snapshot with: python -m tests.upgrades.interface"

    del today["http"]["Run"]["properties"]["status"], today["http"]["StatusEvent"]["properties"]["attempt"]
    del today["commands"]["housecall run"]["--json"], today["python"]["evaluate"]
    assert interface.breaks(promised, today) == [
        "http: Run.status is gone",
        "http: StatusEvent.attempt is gone",
        "commands: housecall run: --json is gone",
        "python: evaluate is gone",
    ]


class Dog(BaseModel):
    type: Literal["dog"]


class Cat(BaseModel):
    type: Literal["cat"]
    kittens: list["Cat"] = []


def http(
    takes=None, gives=None, extra="ignore", query=None, path="/things/{id}", status=200, guard=False, name="Thing"
):
    """A real app's description. A field of None is left out."""
    usual = {
        "title": (str, ...),
        "size": (int, 1),
        "shade": (Literal["red", "blue"], "red"),
        "pets": (list[Dog | Cat], ...),
    }
    body, answer = ({key: value for key, value in (usual | (given or {})).items() if value} for given in (takes, gives))
    request = create_model(f"New{name}", __config__=ConfigDict(extra=extra), **body)
    limit = Query(**{"default": 5, "alias": "limit"} | (query or {}))

    def route(thing: request, limit: int = limit) -> create_model(name, **answer): ...

    app = FastAPI()
    app.post(path, status_code=status, dependencies=[Depends(HTTPBearer())] if guard else [])(route)
    return interface.describe_http(app.openapi())


@pytest.mark.parametrize(
    ("change", "found"),
    [
        ({"path": "/objects/{id}"}, "POST /things/{id} is gone"),
        ({"status": 201}, "200 is gone"),
        ({"guard": True}, "needs another credential"),
        ({"query": {"alias": "count"}}, "query limit is gone"),
        ({"query": {"default": ...}}, "query limit is now required"),
        ({"query": {"default": 6}}, "query limit has another default"),
        ({"query": {"le": 10}}, "query limit takes less: maximum"),
        ({"takes": {"title": None}}, "NewThing.title is gone"),
        ({"takes": {"owner": (str, ...)}}, "NewThing.owner is now required"),
        ({"takes": {"size": (str, 1)}}, "NewThing.size can no longer be integer"),
        ({"takes": {"size": (int, Field(1, ge=1))}}, "takes less: minimum"),
        ({"takes": {"title": (str, Field(pattern="^a"))}}, "takes less: pattern"),
        ({"takes": {"title": (Literal["a", "b"], ...)}}, "takes less: enum"),
        ({"takes": {"shade": (Literal["red"], "red")}}, "can no longer be 'blue'"),
        ({"takes": {"pets": (list[Cat], ...)}}, "can no longer be 'dog'"),
        ({"extra": "forbid"}, "takes less: additionalProperties"),
        ({"gives": {"title": None}}, "Thing.title is gone"),
        ({"gives": {"title": (str | None, ...)}}, "Thing.title may now be null"),
        ({"gives": {"title": (str, Field(default_factory=str))}}, "Thing.title may now be left out"),
        ({"gives": {"size": (float, 1)}}, "Thing.size may now be number"),
        ({"gives": {"shade": (Literal["red", "navy"], "red")}}, "can no longer be 'blue'"),
        ({"gives": {"pets": (list[str], ...)}}, "Thing.pets[] may now be string"),
    ],
)
def test_each_kind_of_break_in_a_route_is_found(change, found):
    assert found in "\n".join(openapi_breaks(http(), http(**change)))


def test_additions_to_a_route_are_no_breaks():
    takes = {"note": (str, ""), "title": (str | None, None), "size": (float, 1), "pets": (list[Cat | Dog | str], ...)}
    gives = {"owner": (str, ...), "shade": (Literal["red", "blue", "green"], "red")}
    new = http(takes, gives, name="Renamed", path="/things/{thing_id}") | {"GET /more": {"responses": {}}}
    assert openapi_breaks(http(query={"le": 10}, guard=True), new) == []


def commands(word="go", **changes):
    usual = {
        "file": (Annotated[str | None, typer.Argument()], None),
        "limit": (Annotated[int, typer.Option("--limit", "-n", min=1)], 5),
        "tag": (list[str] | None, None),
        "mode": (Literal["fast", "slow"], "fast"),
        "quiet": (bool, False),
    }
    taken = {name: value for name, value in (usual | changes).items() if value}

    def command(**_): ...

    command.__annotations__ = {name: kind for name, (kind, _) in taken.items()}
    command.__signature__ = Signature(
        [
            Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=kind)
            for name, (kind, default) in taken.items()
        ]
    )
    app = typer.Typer()
    app.command(word)(command)
    app.command("other")(lambda: None)
    return interface.describe_commands(app, "tool")


@pytest.mark.parametrize(
    ("change", "found"),
    [
        ({"word": "walk"}, "tool go is gone"),
        ({"file": None}, "argument 1 is gone"),
        ({"file": (Annotated[str, typer.Argument()], Parameter.empty)}, "argument 1 is now required"),
        ({"team": (Annotated[str, typer.Option()], Parameter.empty)}, "--team is now required"),
        ({"limit": (int, 5)}, "-n is gone"),
        ({"limit": (Annotated[int, typer.Option("--limit", "-n")], 6)}, "--limit has another default"),
        ({"limit": (Annotated[int, typer.Option("--limit", "-n", min=2)], 5)}, "--limit has a narrower range"),
        ({"tag": (str | None, None)}, "--tag no longer repeats"),
        ({"mode": (Literal["fast", "careful"], "fast")}, "--mode has fewer choices"),
        ({"quiet": (str, "False")}, "--quiet is now a str"),
    ],
)
def test_each_kind_of_break_in_a_command_is_found(change, found):
    assert found in "\n".join(command_breaks(commands(), commands(**change)))


def test_additions_to_a_command_are_no_breaks():
    wider = {
        "mode": (Literal["fast", "slow", "odd"], "fast"),
        "limit": (Annotated[float, typer.Option("--limit", "-n")], 5),
    }
    assert list(command_breaks(commands(), commands(team=(str, "local"), **wider) | {"tool more": {}})) == []


LIBRARY = """
from typing import TypedDict, Unpack
class Options(TypedDict, total=False):
    cost: float
class Failure(ValueError): ...
class Report:
    passed: bool
    def save(self, path, **options: Unpack[Options]): ...
def evaluate(suite, target=None, *, repeats=1): ...
__all__ = ["Failure", "Report", "evaluate"]
"""


def library(old="", new=""):
    names = {"__name__": "library"}
    exec(LIBRARY.replace(old, new), names)
    return interface.describe_python(SimpleNamespace(**names))


@pytest.mark.parametrize(
    ("old", "new", "found"),
    [
        (', "evaluate"', "", "evaluate is gone"),
        ("def evaluate", "async def evaluate", "evaluate is no longer a function"),
        ("repeats=1", "trials=1", "evaluate: repeats is gone"),
        ("repeats=1", "repeats=2", "evaluate: repeats has another default"),
        ("repeats=1", "repeats", "evaluate: repeats is now required"),
        ("repeats=1", "repeats=1, judge", "evaluate: judge is now required"),
        ("target=None, *", "*, target=None", "evaluate: target has lost its place"),
        ("suite, ", "suite, judge=None, ", "evaluate: target has lost its place"),
        ("suite, ", "suite, /, ", "evaluate: suite is passed in another way"),
        ("cost: float", "price: float", "Report.save: cost is gone"),
        (", total=False", "", "Report.save: cost is now required"),
        ("passed: bool", "ok: bool", "Report.passed is gone"),
        ("def save", "def write", "Report.save is gone"),
        ("(ValueError)", "(Exception)", "Failure.is a ValueError is gone"),
    ],
)
def test_each_kind_of_break_in_the_python_api_is_found(old, new, found):
    assert list(python_breaks(library(), library(old, new))) == [found]


def test_additions_to_the_python_api_are_no_breaks():
    wider = library("suite, target=None, *, repeats=1", "suite=None, target=None, repeats=1, *, judge=None, **more")
    assert list(python_breaks(library(), wider | {"compare": {"kind": "function"}})) == []
