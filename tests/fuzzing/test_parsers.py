"""The parsers' promises on damaged inputs, with a fixed seed. `search.py` looks further."""

import random

import pytest

from tests.fuzzing.mutating import mutate
from tests.fuzzing.parsers import PARSERS


@pytest.mark.parametrize("name", PARSERS)
def test_a_damaged_input_is_read_into_something_storable_or_refused(name):
    parser, rng = PARSERS[name], random.Random(0)
    assert [seed for seed in parser.seeds if not parser.read(seed)] == []
    words, accepted = parser.words(), set()
    for tried in range(4000):
        if tried >= 400 and len(accepted) == 2:  # some parsers refuse only one input in hundreds
            break
        data = rng.choice(parser.seeds)
        for _ in range(rng.randint(1, 4)):
            data = mutate(data, words, rng)
        accepted.add(parser.read(data))
    assert accepted == {True, False}
