"""Import litellm so that it keeps quiet, fetches nothing and reads no .env of its own."""

import importlib
import importlib.util
import logging
import os
import threading
from functools import cache
from typing import Any

# It would otherwise download these tables from its repository.
_BUNDLED_TABLES = ("LITELLM_LOCAL_MODEL_COST_MAP", "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS")
_LOADING = threading.Lock()


def is_installed() -> bool:
    return importlib.util.find_spec("litellm") is not None


def load() -> Any:
    """The module. The first call takes seconds, so make it in a thread."""
    with _LOADING:
        return _load()


@cache
def _load() -> Any:
    os.environ.update(dict.fromkeys(_BUNDLED_TABLES, "True"))
    logging.getLogger("LiteLLM").disabled = True
    # In any other mode, importing it copies the nearest .env into this process's environment.
    mode = os.environ.get("LITELLM_MODE")
    os.environ["LITELLM_MODE"] = "PRODUCTION"
    try:
        litellm: Any = importlib.import_module("litellm")
    finally:
        del os.environ["LITELLM_MODE"]
        os.environ.update({} if mode is None else {"LITELLM_MODE": mode})
    litellm.telemetry = False
    litellm.suppress_debug_info = True
    litellm.disable_hf_tokenizer_download = True
    litellm.drop_params = False  # a suite's settings are never dropped to make a call succeed
    importlib.import_module("housecall.system.providers.litellm.wire").connect(litellm)
    return litellm
