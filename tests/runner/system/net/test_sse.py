import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from housecall.system.net.client import BodyTooLarge
from housecall.system.net.sse import Event, EventParser

STREAM = (
    "\ufeffevent: hello\r\ndata: é🙂\u2028\r\n\r\n"
    ": ping\n\n"
    "id: 7\rdata:one\rdata\rdata:  two\r\r"
    "event: nothing\n\n"
    "retry: 5\ndata: last\n\n"
    "event: partial\ndata: dropped\n"
).encode()
EVENTS = [Event("hello", "é🙂\u2028"), Event("message", "one\n\n two", "7"), Event("message", "last", "7")]


def parse(chunks, limit=1000):
    parser = EventParser(limit)
    return [event for chunk in chunks for event in parser.feed(chunk)]


def test_one_byte_at_a_time_gives_the_same_events_and_drops_a_partial_last_one():
    assert parse([STREAM]) == parse(bytes([byte]) for byte in STREAM) == EVENTS


@settings(deadline=None, derandomize=True)
@given(st.lists(st.integers(0, len(STREAM))))
def test_any_split_gives_the_same_events(cuts):
    edges = [0, *sorted(cuts), len(STREAM)]
    assert parse(STREAM[edges[n] : edges[n + 1]] for n in range(len(edges) - 1)) == EVENTS


def test_a_line_of_megabytes_is_read_whole():
    assert parse([b"data: ", *[b"x" * 65536] * 40, b"\n\n"], limit=2**22) == [Event("message", "x" * 65536 * 40)]


@pytest.mark.parametrize("chunk", [b"x" * 100, b"data: xxxxxxxx\n", b"data:\n"])
def test_an_endless_line_or_event_is_refused(chunk):
    with pytest.raises(BodyTooLarge):
        parse([chunk] * 2000)


PIECES = [b"data", b"event", b"id", b":", b" ", b"x", b"\r", b"\n", b"\xef\xbb\xbf", b"\xc3", b"\xa9", b"\ndata:"]


@settings(deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(PIECES), min_size=8))
def test_any_bytes_give_the_same_events_whole_and_one_by_one(pieces):
    stream = b"".join(pieces) + b"\n\ndata: end\n\n"
    events = parse([stream])
    assert events == parse(bytes([byte]) for byte in stream)
    assert events[-1].data == "end"
