from hypothesis import given
from hypothesis import strategies as st

from housecall.protocol.suite.worlds.conditions import Condition, matches, matching

VALUES = st.sampled_from([None, True, 1, 1.0, "1", "True", "None", "a", ["a"], {"b": "a"}])
RECORDS = st.lists(st.fixed_dictionaries({"id": st.sampled_from([1, "1", "a"])}, optional={"x": VALUES, "x.b": VALUES}))
CONDITIONS = st.lists(
    st.builds(Condition, st.sampled_from(["id", "x", "x.b"]), st.sampled_from(["equals", "not"]), VALUES), max_size=2
)


@given(RECORDS, CONDITIONS)
def test_picking_records_in_bulk_agrees_with_asking_of_each(records, conditions):
    assert matching(records, conditions) == [record for record in records if matches(record, conditions)]
