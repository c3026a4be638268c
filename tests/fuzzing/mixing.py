"""A request that is made up throughout seldom gets past validation, so its parts also go into one that does."""

# What one database takes and the other does not, or neither.
AWKWARD_TEXT = ("a\0b", "\ud83d", "9" * 30)
AWKWARD_NUMBERS = (2**31, 2**63, -1)


def grafts(good, made_up):
    """The good value with one made-up field at a time, at whatever depth both have an object."""
    if isinstance(good, list) and isinstance(made_up, list) and good:
        for item in made_up[:1]:
            yield from ([each, *good[1:]] for each in grafts(good[0], item))
    elif isinstance(good, dict) and isinstance(made_up, dict):
        for key, value in made_up.items():
            yield from (good | {key: each} for each in grafts(good.get(key), value))
    elif made_up is not None:
        yield made_up


def edges(good):
    """The good value with one awkward text or number at a time."""
    if isinstance(good, list) and good:
        yield from ([each, *good[1:]] for each in edges(good[0]))
    elif isinstance(good, dict):
        for key, value in good.items():
            yield from (good | {key: each} for each in edges(value))
    elif type(good) is int:
        yield from AWKWARD_NUMBERS
    elif good is None or isinstance(good, str):
        yield from AWKWARD_TEXT
