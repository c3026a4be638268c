"""The steps that a page's own test leaves out. Each is named by its page, and by a text that it holds."""

_DOCKER = "it needs a Docker engine; tests/deployment/test_install.py runs the Dockerfile's commands without one"

# What no test runs, and why.
NOT_RUN = {
    "README.md": {"make test": "it runs these tests"},
    "docs/assert-ai.md": {"python3 -m venv ~/assert-ai": "it takes minutes; `make test` installs that version once"},
    "docs/backups.md": {"docker compose": _DOCKER},
    "docs/figures.md": {
        "make bench": "it measures speed, for many minutes",
        "python -m benchmarks.": "they measure speed, or take many minutes",
    },
    "docs/self-hosting.md": {
        "docker compose": _DOCKER,
        "RUNNER_TARGET=": "only Compose reads that line",
        "scrape_configs:": "it is for a Prometheus server",
    },
    "CONTRIBUTING.md": {"FUZZ_EXAMPLES=50": "it takes many minutes; `make test` runs those tests with four examples"},
}

_CURL = "tests/docs/test_team.py::test_the_curl_examples"
_LANGGRAPH = "tests/examples/test_langgraph.py::test_the_example_passes_without_a_key_and_all_that_it_streams_is_kept"
_PYDANTIC_AI = (
    "tests/examples/test_pydantic_ai.py::test_the_agent_passes_in_a_child_and_in_pytest_and_one_that_only_says_so_fails"
)
_PYTHON_API = "tests/runner/api/test_page.py::test_the_pages_examples_work"

# What another test takes from the page and runs.
ELSEWHERE = {
    "README.md": {"make demo": "tests/docs/test_in_a_checkout.py::test_make_demo"},
    "docs/api.md": {"api() {": _CURL},
    "docs/commands.md": {"--install-completion": "tests/docs/test_completion.py::test_tab_completes"},
    "docs/langgraph.md": {"python scripted_model.py": _LANGGRAPH},
    "docs/python-api.md": {"def test_it_asks_for_the_order": _PYTHON_API, "runner.serve()": _PYTHON_API},
    "docs/remote.md": {
        "api() {": "tests/runner/device/daemon/test_remote_how_to.py::"
        "test_ci_can_gate_with_curl_alone_and_a_repeated_job_pays_once"
    },
    "docs/self-hosting.md": {
        "<<END": "tests/deployment/test_packaging.py::"
        "test_the_manuals_commands_give_the_server_and_the_bucket_one_random_secret"
    },
    "docs/team-behaviors.md": {"curl -sS": _CURL},
    "docs/traces.md": {
        "housecall.evaluate(": "tests/runner/api/test_page.py::test_the_example_of_a_trace_in_ones_own_process_works"
    },
    "examples/pydantic-ai/README.md": {"housecall run suite.yaml": _PYDANTIC_AI, "pytest -q": _PYDANTIC_AI},
}
