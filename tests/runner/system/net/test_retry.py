from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

from housecall.system.net.retry import Retries, TryAgain, retry_after


@pytest.mark.parametrize(
    ("retries", "after", "calls"),
    [
        (Retries(2, first_wait=0.001), None, 3),
        (Retries(0), None, 1),
        (Retries(5), 86400, 1),
        (Retries(None, within=1, first_wait=10), None, 1),
    ],
)
async def test_retries_are_bounded_and_end_with_the_real_error(retries, after, calls):
    made = []

    async def attempt():
        made.append(1)
        raise TryAgain(KeyError("the cause"), after)

    with pytest.raises(KeyError, match="the cause"):
        await retries.run(attempt)
    assert len(made) == calls


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after": "3"}, 3),
        ({"retry-after": "3", "retry-after-ms": "250"}, 0.25),
        ({"retry-after": "-1"}, 0),
        ({"retry-after": "Wed, 21 Oct 2015 07:28:00 GMT"}, 0),
        ({"retry-after": "nan"}, None),
        ({"retry-after": "soon"}, None),
        ({}, None),
    ],
)
def test_retry_after_is_read_in_each_of_its_forms(headers, seconds):
    assert retry_after(headers) == seconds


def test_retry_after_may_be_a_date():
    tomorrow = format_datetime(datetime.now(UTC) + timedelta(days=1), usegmt=True)
    assert retry_after({"retry-after": tomorrow}) == pytest.approx(86400, abs=600)
