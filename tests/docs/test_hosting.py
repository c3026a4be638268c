"""The pages for whoever hosts the server, on a real PostgreSQL."""

import json

from tests.docs.reader import copy_of, following, write_the_readmes_suite
from tests.support.cli import Api

DATABASE = "postgresql://housecall:PASSWORD@db.internal/housecall"
PACKAGE = ("pyproject.toml", "README.md", "app", "runner", "migrations")


def serving(step, *options):
    """Start the page's next command, which is `serve`."""
    command = step.start(*options)
    return command, command.until_it_says(r"serving on (http://[\d.:]+\d)")[1]


def stop(command):
    command.process.terminate()
    command.wait(0)


def test_the_servers_reference(alone, cluster):
    copy_of(alone, *PACKAGE)
    with cluster.database() as url:
        stand_ins = {DATABASE: url, "0.0.0.0": "127.0.0.1", "8321": 0}
        with following(alone, "docs/server.md", stand_ins) as step:
            stop(serving(step, "--port", 0)[0])
            _, address = serving(step)
            assert Api(address, step.start().wait(0).stdout.strip()).get("/me")["role"] == "member"
            assert "psycopg" in step.pip()
            step.shell()
            assert "Created the database" in step()


def test_self_hosting_without_containers(alone, cluster, agent, scripted):
    copy_of(alone, *PACKAGE)
    write_the_readmes_suite(alone, agent.url)
    with cluster.database() as url:
        stand_ins = {DATABASE: url, "HOUSECALL_SECRET_KEY=…": "HOUSECALL_SECRET_KEY=a-secret-for-the-test"}
        with following(alone, "docs/self-hosting.md", stand_ins) as step:
            assert "obstore" in step.pip()
            step.shell(), step.shell()
            first, _ = serving(step, "--port", 0)
            stop(first)
            assert json.loads(first.stderr.splitlines()[-1])["message"] == "Stopped."
            assert not (alone.home / "housecall.db").exists()
            step.shell(), step.shell()
            api = alone.serve()

            assert "housecall-runner" in step.pip().replace("_", "-")
            step.stand_ins |= {"https://example.com": api.url, "hc_live_…": api.key}
            step.shell()
            assert "1 passed" in step()
            assert api.newest("refunds")["url"].startswith("https://example.com/housecall/runs/")
            stop(api.command)


def test_backups(alone, cluster, agent, scripted):
    write_the_readmes_suite(alone, agent.url)
    kept, deleted = (alone("run", "suite.yaml", "--json").run["id"] for _ in range(2))

    def listed(**env):
        return {kept, deleted} & set(alone("runs", "list", env=env).stdout.split())

    with cluster.database() as url, following(alone, "docs/backups.md", {DATABASE: url, "RUN": deleted}) as step:
        step(), step()
        assert "0 runs" in step()
        step()
        assert listed(HOUSECALL_HOME="restored") == {kept, deleted}
        step(), step.shell(), step()
        server, _ = serving(step, "--port", 0)
        assert listed() == {kept}
        stop(server)
