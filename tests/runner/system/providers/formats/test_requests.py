"""What would be sent to each provider. These tests only build requests; none connects."""

import pytest

from housecall.protocol.suite.cases import Message
from housecall.protocol.suite.models import Model
from housecall.system.providers.chat import Chat
from housecall.system.providers.endpoints import Route, find_endpoint, split_name
from housecall.system.providers.formats import anthropic, openai

HELLO = Chat([Message(role="user", content="Hello")])
SCHEMA = {"type": "object", "properties": {}, "required": [], "additionalProperties": False}


def build(name, chat=HELLO, env=None, **settings):
    provider, model_id = split_name(name)
    endpoint = find_endpoint(provider, {provider.key_variable: "the-key"} | (env or {}))
    adapter = anthropic if provider.api == "anthropic" else openai
    return adapter.build_request(Route(endpoint, model_id), Model(name=name, **settings), chat)


@pytest.mark.parametrize(
    ("provider", "base", "token_key"),
    [
        ("openai", "https://api.openai.com/v1", "max_completion_tokens"),
        ("gemini", "https://generativelanguage.googleapis.com/v1beta/openai", "max_tokens"),
        ("deepseek", "https://api.deepseek.com", "max_tokens"),
        ("cohere", "https://api.cohere.ai/compatibility/v1", "max_tokens"),
        ("mistral", "https://api.mistral.ai/v1", "max_tokens"),
        ("groq", "https://api.groq.com/openai/v1", "max_completion_tokens"),
        ("openrouter", "https://openrouter.ai/api/v1", "max_tokens"),
        ("ollama", "http://localhost:11434/v1", "max_tokens"),
    ],
)
def test_a_built_in_provider_gets_its_own_address_and_token_key(provider, base, token_key):
    url, headers, body = build(f"{provider}/some/model:tag", max_tokens=7)
    assert str(url) == f"{base}/chat/completions"
    assert headers == {"Authorization": "Bearer the-key"}
    assert body == {"model": "some/model:tag", "messages": [{"role": "user", "content": "Hello"}], token_key: 7}


@pytest.mark.parametrize(
    ("name", "host"),
    [
        *((name, "api.openai.com") for name in ["gpt-4o", "o3", "o4-mini", "chatgpt-4o-latest", "ft:gpt-4o:a/b::x1"]),
        ("claude-sonnet-4-5", "api.anthropic.com"),
        ("gemini-2.5-flash", "generativelanguage.googleapis.com"),
    ],
)
def test_a_bare_name_finds_its_provider(name, host):
    url, _, body = build(name)
    assert (url.host, body["model"]) == (host, name)


@pytest.mark.parametrize(
    ("provider", "given", "sent"),
    [
        ("openai", "/v1", "/v1/chat/completions"),
        ("openai", "/v1/", "/v1/chat/completions"),
        ("openai", "/v1/chat/completions", "/v1/chat/completions"),
        ("openai", "/a%2Fb/v1?tenant=7", "/a%2Fb/v1/chat/completions?tenant=7"),
        ("ollama", "/", "/v1/chat/completions"),
        ("mine", "", "/chat/completions"),
        *(("anthropic", given, "/v1/messages") for given in ["", "/", "/v1", "/v1/", "/v1/messages"]),
        ("anthropic", "/gateway/", "/gateway/v1/messages"),
    ],
)
def test_a_base_url_works_however_it_ends(provider, given, sent):
    url, _, _ = build(f"{provider}/m", env={f"{provider.upper()}_BASE_URL": f"http://127.0.0.1:9{given}"})
    assert str(url) == f"http://127.0.0.1:9{sent}"


def test_a_setting_is_sent_only_when_it_is_given():
    assert set(build("gpt-5").body) == {"model", "messages"}
    assert set(build("claude-x").body) == {"model", "messages", "max_tokens"}
    body = build("gpt-5", temperature=0, reasoning_effort="low").body
    assert (body["temperature"], body["reasoning_effort"]) == (0, "low")


def test_a_keyless_server_gets_no_authorization():
    assert build("ollama/m", env={"OLLAMA_API_KEY": ""}).headers == {}


def test_a_schema_is_sent_in_the_form_that_the_provider_takes():
    chat = Chat(HELLO.messages, schema=SCHEMA)
    assert build("gpt-4o", chat).body["response_format"] == {
        "type": "json_schema",
        "json_schema": {"name": "reply", "strict": True, "schema": SCHEMA},
    }
    assert build("deepseek/deepseek-chat", chat).body["response_format"] == {"type": "json_object"}
    assert build("claude-x", chat, reasoning_effort="low").body["output_config"] == {
        "effort": "low",
        "format": {"type": "json_schema", "schema": SCHEMA},
    }


def test_anthropic_gets_system_messages_in_its_system_block():
    chat = Chat([Message(role="system", content="Second"), *HELLO.messages], system="First")
    _, headers, body = build("claude-x", chat)
    assert headers == {"x-api-key": "the-key", "anthropic-version": "2026-10-21"}
    assert body["system"] == [{"type": "text", "text": "First\n\nSecond", "cache_control": {"type": "ephemeral"}}]
    assert body["messages"] == [{"role": "user", "content": "Hello"}]
