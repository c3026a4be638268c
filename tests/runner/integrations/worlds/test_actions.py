import pytest

from housecall.protocol.suite.worlds.world import World
from tests.runner.integrations.worlds.shop import ORDERS, REFUND, ids, shop, trial_in


@pytest.fixture
def world():
    with trial_in(shop()) as live:
        yield live


@pytest.fixture
def refunds():
    with trial_in(shop(actions={"refund": REFUND}, clock={"start": "2026-05-01T08:00:00+02:00", "step": 90})) as live:
        yield live


def test_without_actions_each_collection_gets_six(world):
    verbs = ("get", "list", "search", "create", "update", "delete")
    assert world.tool_names == {f"{collection}_{verb}" for collection in ("orders", "notes") for verb in verbs}


@pytest.mark.parametrize(
    ("tool", "args", "found"),
    [
        ("orders_list", {}, [7, 8, 9]),
        ("orders_list", {"customer": "ada", "status": None}, [7, 9]),
        ("orders_list", {"gift": "true"}, [8]),
        ("orders_list", {"total": "40"}, [7]),
        ("orders_list", {"limit": 1, "offset": 1}, [8]),
        ("orders_search", {"query": "ADA fragile"}, [9]),
        ("orders_search", {"query": "status:open"}, [8, 9]),
        ("orders_search", {"query": "customer:open"}, []),
        ("orders_search", {"query": "is:paid"}, [7]),
        ("orders_search", {"query": '"ada lin"'}, []),
        ("orders_search", {"query": "customer"}, []),
    ],
)
def test_listing_and_searching(world, tool, args, found):
    assert ids(world.call(tool, args)) == found


def test_a_limit_does_not_hide_how_many_there_are(world):
    assert world.call("orders_list", {"limit": 1})["total"] == 3


def test_writes_are_seen_by_later_reads(world):
    assert world.call("orders_create", {"customer": "Bo", "total": 9.5}) == {"id": 10, "customer": "Bo", "total": 9.5}
    world.call("orders_update", {"id": 10, "status": "paid"})
    assert world.call("orders_delete", {"id": "7"}) == {"deleted": 7}
    assert ids(world.call("orders_list", {"status": "paid"})) == [10]
    assert world.call("orders_get", {"id": 7}) == {"error": "There is no record in orders with id 7."}


def test_a_new_id_follows_the_others_and_is_never_used_twice():
    with trial_in(World(collections={"users": [{"id": "U009", "name": "A"}, {"id": "admin", "name": "B"}]})) as world:
        assert world.call("users_create", {"name": "C"})["id"] == "U010"
        world.call("users_delete", {"id": "U010"})
        assert world.call("users_create", {"name": "D"})["id"] == "U011"


def test_an_empty_collection_takes_any_fields_but_keeps_its_ids_apart(world):
    assert world.call("notes_create", {"fields": {"text": "hi"}}) == {"id": 1, "text": "hi"}
    world.call("notes_create", {"fields": {"id": "1"}})
    world.call("notes_create", {"fields": {"id": [1]}})
    world.call("notes_update", {"id": 1, "fields": {"id": 2}})
    assert [call.refused for call in world.calls] == [None, "conflict", "bad_arguments", "bad_arguments"]
    assert world.record().counts["notes"] == 1


def test_a_field_that_is_no_identifier_still_has_a_parameter():
    with trial_in(World(collections={"a": [{"first name": "x", "first-name": "y", "limit": 1, "名": "z"}]})) as world:
        made = world.call("a_create", {"first_name": "p", "first_name_2": "q", "field": "r"})
        assert made == {"id": 2, "first name": "p", "first-name": "q", "名": "r"}
        assert ids(world.call("a_list", {"limit_2": 1})) == [1]


def test_an_action_maps_arguments_to_fields_and_stamps_the_worlds_time(refunds):
    refunds.call("refund", {"order": 8, "amount": 1})
    done = refunds.call("refund", {"order": "7", "amount": 40, "reason": "BROKEN"})
    stamped = {"status": "refunded", "refunded": 40, "reason": "broken", "refunded_at": "2026-05-01T08:01:30+02:00"}
    assert done == ORDERS[0] | stamped


@pytest.mark.parametrize(
    ("tool", "args", "kind", "message"),
    [
        ("refund", {"order": 8, "amount": 1}, "guard", "Order 8 is not paid."),
        ("refund", {"order": 7, "amount": 40.01}, "guard", "That is more than was paid."),
        ("refund", {"order": 70, "amount": 1}, "not_found", "There is no record in orders with id 70."),
        ("refund", {"order": 7}, "bad_arguments", 'The argument "amount" is missing.'),
        ("refund", {"order": 7.5, "amount": 1}, "bad_arguments", "must be a whole number, not 7.5"),
        ("refund", {"order": True, "amount": 1}, "bad_arguments", "must be a whole number, not true"),
        ("refund", {"order": 7, "amount": "NaN"}, "bad_arguments", "must be a number"),
        ("refund", {"order": 7, "amount": 1, "reason": "whim"}, "bad_arguments", "one of late, broken"),
        ("refund", {"order": 7, "amout": 1}, "bad_arguments", 'Did you mean "amount"?'),
        ("refund", [7], "bad_arguments", "must be a JSON object"),
        ("refund", {"order": {7}}, "bad_arguments", "not JSON"),
        ("refund", {"order": 7, "amount": float("inf")}, "bad_arguments", "not JSON"),
        ("refund", {"order": "7" * 300_000}, "too_large", "more than 256 KiB"),
        ("refnd", {}, "unknown_tool", 'Did you mean "refund"?'),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_refused_call_says_why_is_logged_and_changes_nothing(refunds, tool, args, kind, message):
    error = refunds.call(tool, args)["error"]
    assert message in error
    record = refunds.record()
    assert [(call.name, call.refused, call.error) for call in record.calls] == [(tool, kind, error)]
    assert record.changes == []


def test_an_argument_is_never_a_template_or_a_test():
    note = {
        "type": "create",
        "collection": "notes",
        "params": {"text": "any"},
        "set": {"copy": "{{args.text}}", "line": "${HOME} said {{args.text}}"},
        "guards": [{"collection": "notes", "where": {"text": "{{args.text}}"}, "count": 0, "message": "Said before."}],
    }
    with trial_in(shop(actions={"note": note})) as world:
        made = world.call("note", {"text": "{{now}}"})
        assert (made["copy"], made["line"]) == ("{{now}}", "${HOME} said {{now}}")
        assert world.call("note", {"text": {"contains": "now"}})["copy"] == {"contains": "now"}
        assert world.call("note", {"text": "{{now}}"}) == {"error": "Said before."}


def test_a_record_may_be_named_by_another_field_if_only_one_fits():
    with trial_in(shop(actions={"of": {"type": "get", "collection": "orders", "params": {"customer": "string"}}})) as w:
        assert w.call("of", {"customer": "lin"})["id"] == 8
        assert w.call("of", {"customer": "Ada"}) == {
            "error": "There are 2 records in orders with customer Ada. Say which one."
        }


def test_where_hides_records_and_returns_hides_fields():
    narrow = {"collection": "orders", "where": {"customer": "Ada"}, "returns": ["total"]}
    with trial_in(
        shop(actions={"one": {"type": "get", **narrow}, "all": {"type": "list", "order": "-total", **narrow}})
    ) as w:
        assert w.call("all")["records"] == [{"id": 9, "total": 99}, {"id": 7, "total": 40}]
        assert "no record" in w.call("one", {"id": 8})["error"]


def test_a_result_that_is_too_large_is_refused():
    with trial_in(World(collections={"a": [{"text": "x" * 600_000}] * 2})) as world:
        assert "more than 1 MiB" in world.call("a_list")["error"]
        assert ids(world.call("a_list", {"limit": 1})) == [1]
