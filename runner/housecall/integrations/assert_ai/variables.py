"""Our providers' variables and model names, as assert-ai's litellm wants them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from yarl import URL

from housecall.errors import UsageError
from housecall.system.providers.endpoints import Endpoint, Provider, find_endpoint, split_name
from housecall.system.providers.litellm.access import NO_KEY, refuse_address, refuse_browser_sign_in, serves

_SWITCHES = {
    # litellm would fetch these from the internet as it starts.
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_OFFLINE_MODE": "true",
    "HF_HUB_OFFLINE": "1",
    "PHOENIX_DISABLE_AUTO_INSTRUMENT": "1",
    "ASSERT_EXPORT_TRACES": "0",
    "ASSERT_PREFER_CHAT_COMPLETIONS": "1",
    # The one endpoint in its configuration is our adapter.
    "ASSERT_ALLOW_PRIVATE_ENDPOINTS": "1",
    # Past this share of failed cases it would judge none. The server counts those, and the gate decides.
    "ASSERT_INFERENCE_ERROR_FAIL_RATIO": "1",
    "PYTHONUNBUFFERED": "1",
    "PYTHONUTF8": "1",
    "NO_COLOR": "1",
}
# At their usual addresses litellm knows these itself.
_KNOWN = {
    "gemini": "gemini",
    "deepseek": "deepseek",
    "cohere": "cohere_chat",
    "mistral": "mistral",
    "groq": "groq",
    "openrouter": "openrouter",
}
# litellm reads one address for each provider, and a run has two models. These take any OpenAI-compatible server.
_SPARE = ("litellm_proxy", "hosted_vllm")
_CLOUD_PREFIXES = {"bedrock": "AWS_", "sagemaker": "AWS_", "sagemaker_chat": "AWS_", "vertex_ai": "VERTEXAI_"}


class Wiring(NamedTuple):
    """`names` maps each of our model names to litellm's; `env` goes on top of the shell's variables."""

    names: dict[str, str]
    env: dict[str, str]


def wire(models: Sequence[str], settings: Mapping[str, str]) -> Wiring:
    """Raises UsageError if a key or an address is missing, before anything is spent."""
    wiring, spare = Wiring({}, dict(_SWITCHES)), iter(_SPARE)
    for name in models:
        provider, model_id = split_name(name)
        refuse_address(provider, model_id)
        if serves(provider, settings):
            route, variables = provider.name, _own_variables(provider, settings)
        else:
            endpoint = find_endpoint(provider, settings)
            if provider.name in _KNOWN and not settings.get(provider.url_variable, "").strip():
                route, variables = _KNOWN[provider.name], {provider.key_variable: endpoint.key or ""}
            else:
                route = provider.name if provider.name in ("openai", "anthropic", "azure") else next(spare)
                prefix, address = route.upper(), _address(endpoint)
                variables = {f"{prefix}_API_BASE": address, f"{prefix}_API_KEY": endpoint.key or NO_KEY}
                variables |= {"OPENAI_BASE_URL": address} if route == "openai" else {}
        wiring.names[name] = f"{route}/{model_id}"
        wiring.env.update(variables)
    return wiring


def _own_variables(provider: Provider, settings: Mapping[str, str]) -> dict[str, str]:
    """Of a provider that only litellm knows. They may stand in the project's .env, which the child does not see."""
    refuse_browser_sign_in(provider)
    prefix = _CLOUD_PREFIXES.get(provider.name, provider.key_variable.removesuffix("API_KEY"))
    variables = {name: value for name, value in settings.items() if name.startswith(prefix) and value.strip()}
    if not variables and provider.name not in _CLOUD_PREFIXES:
        raise UsageError(
            f'This run needs the provider "{provider.name}". Export {provider.key_variable}, '
            f"or for an OpenAI-compatible server of your own {provider.url_variable}."
        )
    return variables


def _address(endpoint: Endpoint) -> str:
    """The base that litellm appends its own path to, from any of the forms that our own client takes."""
    path = endpoint.path.removesuffix("/chat/completions")
    match endpoint.provider.name:
        case "anthropic":
            path = path.removesuffix("/messages").removesuffix("/v1")
        case "azure":
            path = path.partition("/openai")[0]
        case "ollama":
            path = path or "/v1"
    url: URL = endpoint.base_url.with_path(path, encoded=True)
    return str(url).rstrip("/")
