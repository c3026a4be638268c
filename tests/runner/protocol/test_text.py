"""JSON from outside."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from housecall.protocol.text import parse_json

SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text()
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=10)


@given(VALUES, st.booleans())
def test_bytes_are_read_as_they_were_written(value, escaped):
    assert repr(parse_json(json.dumps(value, ensure_ascii=escaped).encode())) == repr(value)


@pytest.mark.parametrize("frame", ["%s", "[%s]", '{"a": %s, "b": 1}'])
@pytest.mark.parametrize(
    "number", ["NaN", "-Infinity", "1e999", "-1.8E+308", "1e0400", "9" * 309 + ".0", "9" * 250 + "e99"]
)
def test_a_number_that_is_not_finite_is_refused(frame, number):
    with pytest.raises(ValueError, match="not a finite number"):
        parse_json((frame % number).encode())


@pytest.mark.parametrize(
    ("source", "value"), [(b'\xef\xbb\xbf"a"', "a"), (b'"\xff"', "\ufffd"), (b'{"\\ud800": 1}', {"\ufffd": 1})]
)
def test_text_that_is_not_well_formed_is_mended(source, value):
    assert parse_json(source) == value
