"""What a call costs, against a scripted model, with genai-prices' own calculation as the oracle."""

import subprocess
import sys
from datetime import UTC, datetime

import genai_prices
import pytest
from genai_prices.data import providers

from housecall.protocol.results.trials import Usage
from housecall.protocol.suite.cases import Message
from housecall.protocol.suite.models import Model
from housecall.system.providers.chat import Chat
from housecall.system.providers.costs import LISTED_AS, look_up
from housecall.targets.replies import read_usage
from housecall.wording.runs import dollars
from tests.support.scripted_model import Reply, in_turn, scripted_client

HELLO = Chat([Message(role="user", content="Hello")])
MILLIONS = {"prompt_tokens": 3_000_000, "completion_tokens": 10**6, "prompt_tokens_details": {"cached_tokens": 10**6}}


async def cost(usage=MILLIONS, **model):
    async with scripted_client(in_turn(Reply("Hi", usage=usage))) as (_, client):
        return (await client.complete(Model(**model), HELLO)).usage.cost_usd


@pytest.mark.parametrize("provider", ["openai", "anthropic", "gemini", "deepseek", "mistral", "groq", "xai"])
def test_every_listed_model_costs_what_the_library_says_and_no_more_than_its_worst_case(provider):
    (listed,) = (each for each in providers if each.id == LISTED_AS[provider])
    priced = [(info.id, tariff) for info in listed.models if (tariff := look_up(provider, info.id))]
    assert priced
    for name, tariff in priced:
        for length in (1000, 200_000, 200_001, 900_000):
            counts = {"input_tokens": length, "output_tokens": 70, "cache_write_tokens": 200}
            ours = tariff.cost(Usage(calls=1, cached_tokens=300, **counts))
            theirs = genai_prices.calc_price(
                genai_prices.Usage(cache_read_tokens=300, **counts),
                name,
                provider_id=listed.id,
                genai_request_timestamp=datetime.now(UTC),
            )
            assert ours == pytest.approx(float(theirs.total_price)), name
            assert ours <= tariff.worst_case(length, 70) + 1e-12, name


async def test_a_listed_model_is_priced_with_its_cached_tokens():
    assert await cost(name="gpt-4o-mini") == 2 * 0.15 + 0.075 + 0.6


async def test_writing_the_cache_has_its_own_price():
    usage = {"input_tokens": 1000, "cache_creation_input_tokens": 2000, "cache_read_input_tokens": 4000}
    assert await cost(usage, name="claude-sonnet-4-5") == (1000 * 3 + 2000 * 3.75 + 4000 * 0.3) / 1e6


@pytest.mark.parametrize(("cached", "expected"), [({"cached": 0}, 12), ({"cached": 0.5}, 12.5), ({}, 13)])
async def test_a_models_own_price_wins(cached, expected):
    assert await cost(name="gpt-4o-mini", price={"input": 1, "output": 10} | cached) == expected


@pytest.mark.parametrize("name", ["openai/our-own-model", "scripted/gpt-4o-mini"])
async def test_an_unknown_price_is_null(name):
    assert await cost(name=name) is None


async def test_a_reply_without_token_counts_has_no_known_cost_unless_the_model_is_free():
    assert await cost({"other": 1}, name="gpt-4o-mini") is None
    assert await cost({"other": 1}, name="scripted/m", price={"input": 0, "output": 0}) == 0


def test_a_sum_with_an_unknown_part_is_unknown():
    known, unknown = Usage(calls=1, cost_usd=0.1), Usage(calls=1)
    assert (Usage() + known + known + known).cost_usd == 0.3
    assert [each.cost_usd for each in (known + unknown, unknown + known + known, Usage() + Usage())] == [None] * 3


@pytest.mark.parametrize("said", [-1, True, "0.1", float("nan"), float("inf"), 10**400, [1], None])
def test_an_agents_senseless_cost_is_unknown_and_keeps_its_answer(said):
    assert read_usage({"cost_usd": said}) == Usage(calls=1)


def test_a_small_amount_is_never_shown_as_nothing():
    amounts = [0, 0.0000045, 0.012345, 0.5, 1234.5]
    assert list(map(dollars, amounts)) == ["$0", "$0.0000045", "$0.0123", "$0.50", "$1,234.50"]


def test_the_price_list_is_not_imported_at_start_up():
    code = "import sys, housecall.cli.running.local, housecall.device.lease.recorder\n"
    code += "sys.exit('genai_prices' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
