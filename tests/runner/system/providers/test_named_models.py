"""The models that the code, the examples and the docs name can still be called."""

import json
import re
from importlib.util import find_spec
from pathlib import Path

from housecall.protocol.limits import DEFAULT_MODEL
from housecall.protocol.suite.models import Model
from housecall.system.providers.costs import require_prices

ROOT = Path(__file__).parents[4]
TABLE = json.loads(
    Path(find_spec("litellm").origin).with_name("model_prices_and_context_window_backup.json").read_text()
)
PROVIDERS = {entry.get("litellm_provider") for entry in TABLE.values()}
# A changelog and a migration have to name what is gone.
PLACES = ("README.md", "docs", "examples", "runner", "app", "benchmarks")
SUFFIXES = (".py", ".md", ".yaml", ".yml", ".toml", ".html", ".txt", ".json", ".js")


def shutdowns_in(text):
    found = {}
    for word in re.findall(r"\w[\w./-]*\w", text):
        provider, _, model = word.partition("/")
        names = [word, model] if provider in PROVIDERS else [word, f"gemini/{word}"]
        entry = next((TABLE[name] for name in names if name in TABLE), {})
        if "deprecation_date" in entry:
            found[word] = entry["deprecation_date"]
    return found


def test_no_named_model_has_a_shutdown_date():
    files = [file for place in PLACES for file in [ROOT / place, *(ROOT / place).rglob("*")] if file.suffix in SUFFIXES]
    found = {str(file.relative_to(ROOT)): shutdowns_in(file.read_text()) for file in files}
    assert len(found) > 500
    assert {file: models for file, models in found.items() if models} == {}


def test_a_model_is_found_however_it_is_written():
    text = "`gpt-5`, agent:codex:openai/gpt-4o. {name: gemini/gemini-2.5-flash} openai:gpt-4o-mini gemini-2.5-pro"
    assert len(shutdowns_in(text)) == 5


def test_the_default_model_is_listed_and_has_a_price():
    assert "/v1/chat/completions" in TABLE[DEFAULT_MODEL.partition("/")[2]]["supported_endpoints"]
    require_prices([Model(name=DEFAULT_MODEL)])
