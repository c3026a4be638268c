import inspect
import typing
from concurrent.futures import ThreadPoolExecutor

from hypothesis import given, settings
from hypothesis import strategies as st

from housecall.engine.privacy import MAX_RESULT_BYTES
from housecall.integrations.worlds.host import WorldHost
from housecall.integrations.worlds.trial_world import LOGGED_PAST_THE_LIMIT
from housecall.protocol.results.worlds import WorldRecord
from housecall.protocol.suite.worlds.world import World
from tests.runner.integrations.worlds.shop import ORDERS, REFUND, ids, shop, trial_in


def test_two_trials_never_see_each_others_world():
    stage = WorldHost(shop())
    with stage.fresh() as one, stage.fresh() as other:
        one.call("orders_delete", {"id": 7})
        one.call("orders_update", {"id": 8, "tags": ["mine"]})
        assert one.call("orders_create", {"total": 1})["id"] == other.call("orders_create", {"total": 2})["id"]
        assert other.call("orders_list")["records"] == [*ORDERS, {"id": 10, "total": 2}]
    assert stage.world.collections["orders"] == ORDERS


def test_an_agent_cannot_change_the_world_or_the_log_through_the_values_it_holds():
    with trial_in(shop()) as world:
        world.call("orders_get", {"id": 7})["tags"].append("forged")
        args = {"id": 8, "tags": ["real"]}
        world.call("orders_update", args)["tags"].append("forged")
        args["tags"].append("forged")
        world.call("orders_list")
        assert "forged" not in world.record().model_dump_json()


def test_the_record_holds_the_difference_and_not_the_world():
    with trial_in(shop()) as world:
        world.call("orders_update", {"id": 8, "status": "paid", "total": 15.5})
        world.call("orders_update", {"id": 9, "status": "lost"})
        world.call("orders_update", {"id": 9, "status": "open"})
        world.call("orders_delete", {"id": 7})
        world.call("notes_create", {"fields": {"text": "kept"}})
        world.call("notes_delete", {"id": world.call("notes_create", {"fields": {}})["id"]})
    record = world.record()
    assert [(each.collection, each.id, each.kind) for each in record.changes] == [
        ("orders", "8", "updated"),
        ("orders", "7", "deleted"),
        ("notes", "1", "created"),
    ]
    assert record.changes[0].fields == ["status"]
    assert (record.counts, record.steps, record.step_limit_hit) == ({"orders": 2, "notes": 1}, 7, False)


def test_a_change_from_1_to_true_is_a_change():
    with trial_in(World(collections={"a": [{"x": 1}, {"x": "y"}]})) as world:
        world.call("a_update", {"id": 1, "x": True})
        assert [change.fields for change in world.record().changes] == [["x"]]


def test_a_record_does_not_grow_with_its_world():
    def stored(size):
        with trial_in(World(collections={"a": [{"x": number} for number in range(size)]})) as world:
            world.call("a_update", {"id": 1, "x": 5})
            return world.record().model_dump_json()

    assert len(stored(100)) == len(stored(999))


@settings(max_examples=60, deadline=None)
@given(st.lists(st.tuples(st.sampled_from(["create", "update", "delete"]), st.integers(6, 12), st.integers(0, 2))))
def test_the_end_follows_from_the_start_and_the_stored_record(steps):
    declared = shop(max_steps=500)
    with trial_in(declared) as world:
        for verb, key, total in steps:
            args = {"create": {"total": total}, "update": {"id": key, "total": total}, "delete": {"id": key}}[verb]
            world.call(f"orders_{verb}", args)
        seen = world.call("orders_list")["records"]
    stored = WorldRecord.model_validate_json(world.record().model_dump_json())
    assert stored.end(declared.collections) == {"orders": seen, "notes": []}
    assert stored.counts["orders"] == len(seen)


def test_a_record_taken_earlier_stays_as_it_was():
    with trial_in(shop()) as world:
        world.call("orders_update", {"id": 7, "total": 1})
        earlier = world.record()
        stored = earlier.model_dump_json()
        world.call("orders_update", {"id": 7, "total": 2})
        assert earlier.model_dump_json() == stored


def test_the_last_allowed_step_is_taken_and_the_next_is_not():
    with trial_in(shop(max_steps=2)) as world:
        world.call("no_such_tool")
        assert world.call("orders_delete", {"id": 7}) == {"deleted": 7}
        assert not world.record().step_limit_hit
        for _ in range(50):
            assert "limit of 2 tool calls" in world.call("orders_delete", {"id": 8})["error"]
    record = world.record()
    assert (record.step_limit_hit, record.steps, record.counts["orders"]) == (True, 52, 2)
    assert [(call.refused, call.args) for call in record.calls[2:]] == [
        ("step_limit", {"id": 8})
    ] * LOGGED_PAST_THE_LIMIT


def test_an_agent_that_floods_leaves_a_record_that_can_be_stored():
    with trial_in(shop(max_steps=500)) as world:
        for _ in range(60):
            world.call("notes_create", {"fields": {"text": "x" * 200_000}})
            world.call("notes_get", {"id": 1})
    record = world.record()
    assert len(record.model_dump_json()) < MAX_RESULT_BYTES
    assert [call.refused for call in record.calls[-2:]] == ["too_large", None]


def test_calls_from_many_threads_are_each_counted_once():
    with trial_in(shop(max_steps=300)) as world, ThreadPoolExecutor(8) as threads:
        made = list(threads.map(lambda n: world.call("notes_create", {"fields": {"n": n}}), range(400)))
    assert sorted(each["id"] for each in made if "id" in each) == list(range(1, 301))
    times = [call.at for call in world.calls]
    assert times == sorted(set(times))


def test_an_agent_that_outlives_its_trial_changes_nothing():
    with trial_in(shop()) as world:
        delete = world.functions()["orders_delete"]
    assert delete(7) == {"error": "The trial has ended."}
    assert (world.record().changes, world.calls) == ([], [])


def test_a_tool_is_a_function_with_a_real_signature_and_docstring():
    with trial_in(shop(actions={"refund": REFUND})) as world:
        refund = world.functions()["refund"]
        assert refund(7, amount=5)["status"] == "refunded"
        assert world.calls[0].args == {"order": 7, "amount": 5}
    assert refund.__name__ == "refund"
    signature = "(order: int, amount: float, reason: Literal['late', 'broken'] = 'late') -> Any"
    assert str(inspect.signature(refund)) == signature
    assert typing.get_type_hints(refund)["order"] is int
    assert inspect.getdoc(refund) == "Refund a paid order.\n\nArgs:\n    order: The order's number."


def test_a_parameter_that_is_a_python_keyword_gets_an_underscore():
    with trial_in(World(collections={"mail": [{"from": "a"}, {"from": "b"}]})) as world:
        assert ids(world.functions()["mail_list"](from_="b")) == [2]
        assert world.calls[0].args == {"from": "b"}
