import pytest


@pytest.fixture
def here(cli, monkeypatch):
    """This process in the command line's place: its project, its home and its server."""
    for name, value in cli.env.items():
        if name.startswith("HOUSECALL_"):
            monkeypatch.setenv(name, value)
    monkeypatch.chdir(cli.project)
    return cli
