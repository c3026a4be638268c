import subprocess
import sys

import pytest
from genai_prices.data import providers

from housecall.system.providers.costs import PriceCache, look_up

MODELS = ("gpt-4o-mini", "our-own-model")


@pytest.fixture
def kept(tmp_path, monkeypatch):
    monkeypatch.setenv("HOUSECALL_HOME", str(tmp_path))
    return tmp_path / "prices"


def rates():
    return [tariff and list(tariff.current()) for tariff in (look_up("openai", model) for model in MODELS)]


def test_a_later_run_gets_the_same_prices_without_importing_the_list(kept):
    first = rates()
    assert first[0][0].input == 0.15 and first[1] is None
    code = (
        "import sys; from housecall.system.providers.costs import look_up\n"
        f"print([t and list(t.current()) for t in (look_up('openai', m) for m in {MODELS})])\n"
        "print('genai_prices' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == f"{first}\nFalse\n"


def test_a_damaged_file_is_not_used(kept):
    right = rates()
    assert "0.15" in kept.read_text()
    for damaged in (kept.read_text().replace("0.15", "0.05"), kept.read_text()[:-9], ""):
        kept.write_text(damaged)
        assert rates() == right


def test_what_another_edition_of_the_list_said_is_not_used(kept, tmp_path, monkeypatch):
    rates()
    assert PriceCache().get("openai/gpt-4o-mini")
    (tmp_path / "genai_prices").mkdir()
    (tmp_path / "genai_prices" / "__init__.py").touch()
    monkeypatch.delitem(sys.modules, "genai_prices")
    monkeypatch.syspath_prepend(tmp_path)
    assert PriceCache().get("openai/gpt-4o-mini") is None


def test_a_price_that_changes_with_time_is_never_kept(kept):
    (listed,) = (each for each in providers if each.id == "deepseek")
    changing = next(info.id for info in listed.models if isinstance(info.prices, list))
    assert look_up("deepseek", changing) and look_up("openai", MODELS[0])
    assert PriceCache().get(f"deepseek/{changing}") is None and PriceCache().get("openai/gpt-4o-mini")
