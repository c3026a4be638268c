"""Requests that schemathesis makes up from an OpenAPI document: the same ones every time."""

import os
from unittest.mock import patch

import requests
import schemathesis
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis.errors import Unsatisfiable
from hypothesis.internal.conjecture import providers
from schemathesis import GenerationMode
from schemathesis.core import NOT_SET
from schemathesis.core.control import SkipTest

# For a deeper search than CI has time for.
SEED = int(os.environ.get("FUZZ_SEED", "1"))
EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", "4"))
_OF_A_REQUEST = {"method", "url", "headers", "params", "data", "json", "files"}


def cases_by_operation(document):
    """Valid and invalid cases, under names such as "GET /healthz"."""
    config = schemathesis.Config.from_dict({"generation": {"with-security-parameters": False}})
    operations = [found.ok() for found in schemathesis.openapi.from_dict(document, config=config).get_all_operations()]
    # Hypothesis mixes in the literals of every module that is loaded, which would depend on the tests run before.
    with patch.object(providers, "_get_local_constants", providers.Constants):
        return {each.label: [case for mode in GenerationMode for case in _draw(each, mode)] for each in operations}


def _draw(operation, mode):
    cases = []
    if mode is GenerationMode.NEGATIVE and not (operation.body or operation.query):
        return cases  # any text is a valid id, and finding that out takes a second

    @seed(SEED)
    @settings(
        max_examples=EXAMPLES,
        phases=[Phase.generate],
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(operation.as_strategy(mode))
    def keep(case):
        cases.append(case)

    try:
        keep()
    except (SkipTest, Unsatisfiable):
        assert mode is GenerationMode.NEGATIVE, f"{operation.label} has no valid request"
    return cases


def varied(case, **parts):
    """The case with another `path_parameters`, `query`, `headers`, `body` or `media_type`."""
    given = {name: getattr(case, name) for name in ("path_parameters", "query", "headers", "body", "media_type")}
    return case.operation.Case(**given | parts)


def has_body(case):
    return case.body is not NOT_SET


def on_the_wire(case, base_url):
    """None for a case that HTTP cannot carry."""
    try:
        options = case.as_transport_kwargs(base_url)
        return requests.Request(**{name: options[name] for name in options.keys() & _OF_A_REQUEST}).prepare()
    except (requests.RequestException, UnicodeError):
        return None
