"""Suites written into a folder of their own, and loaded from there by a short name."""

from pathlib import Path
from textwrap import dedent

import pytest

from housecall.suites.document import SuiteError
from housecall.suites.load import load_suite
from housecall.suites.overrides import Overrides


@pytest.fixture
def write(tmp_path, monkeypatch):
    folder = tmp_path / "evals"
    folder.mkdir()
    monkeypatch.chdir(folder)

    def write(name, content):
        path = Path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else dedent(content).encode())
        return path

    return write


@pytest.fixture
def load(write):
    return lambda content, name="suite.yaml", **flags: load_suite(write(name, content), Overrides(**flags))


@pytest.fixture
def cases(load):
    return lambda *args, **flags: load(*args, **flags).runs[0].cases


@pytest.fixture
def refusal(load):
    def refusal(*args, **flags):
        with pytest.raises(SuiteError) as refused:
            load(*args, **flags)
        assert refused.value.exit_code == 2
        return str(refused.value)

    return refusal
