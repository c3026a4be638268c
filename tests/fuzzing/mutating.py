"""Damage an input: by its bytes, or by the shape of the JSON in one of its lines, which changed bytes seldom keep."""

import json

VALUES = [None, True, False, 0, -1, 1, 5, 0.5, 1e308, 10**30, "", " ", "x", "\0", "\ud800", "é" * 300, [], {}, [[]]]
VALUES += [[None], {"": ""}, "{}", '{"a": 1e999}', json.loads("[" * 40 + "]" * 40), json.loads("[" * 300 + "]" * 300)]
PIECES = [b"\n", b"\r", b"\n\n", b'"', b"\\", b"\\ud800", b"\0", b"\xff", b"\xef\xbb\xbf", b"\t", b",", b": ", b"- "]
PIECES += [b"{", b"}", b"[", b"]", b"NaN", b"1e999", b"9" * 5000, b"[" * 1200, b"&a ", b"*a", b"!!int ", b"<<: ", b"? "]


def mutate(data, words, rng):
    """`words` are those that the parser knows."""
    if rng.random() < 0.7 and (reshaped := _reshape_a_line(data, words, rng)):
        return reshaped
    start = rng.randrange(len(data) + 1)
    end = start + rng.choice([0, 0, 1, 4, 30])
    other = rng.randrange(len(data) + 1)
    piece = rng.choice([b"", rng.choice(PIECES), rng.choice(words).encode(), data[other : other + 60]])
    return data[:start] + piece + data[end:]


def _reshape_a_line(data, words, rng):
    lines = data.split(b"\n")
    if not (numbers := [number for number, line in enumerate(lines) if b"{" in line]):
        return None
    number = rng.choice(numbers)
    before, brace, rest = lines[number].partition(b"{")
    try:
        value = json.loads(brace + rest)
        lines[number] = before + json.dumps(_reshape(value, words, rng)).encode()
    except (ValueError, RecursionError):
        return None
    return b"\n".join(lines)


def _reshape(value, words, rng):
    holders = list(_holders(value))
    holder = rng.choice(holders)
    new = rng.choice([rng.choice(VALUES), rng.choice(words), json.loads(json.dumps(rng.choice(holders)))])
    keys = list(holder) if isinstance(holder, dict) else range(len(holder))
    if keys and rng.random() < 0.15:
        del holder[rng.choice(keys)]
    elif keys and rng.random() < 0.7:
        holder[rng.choice(keys)] = new
    elif isinstance(holder, dict):
        holder[rng.choice(words)] = new
    else:
        holder.append(new)
    return value


def _holders(value, depth=0):
    if isinstance(value, dict | list) and depth < 8:
        yield value
        for part in value.values() if isinstance(value, dict) else value:
            yield from _holders(part, depth + 1)
