"""Ways to get an assert-ai run started, and Pythons that have the real harness or the stand-in."""

import shutil
import sys
from pathlib import Path

REAL_PYTHON = Path(__file__).parents[4] / ".venv-assert-ai" / "bin" / "python"


def program(path, script):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return path


def stand_in_environment(folder, version="0.3.0"):
    """A virtual environment in which the stand-in harness is installed under assert-ai's name. Gives its Python."""
    (folder / "bin").mkdir(parents=True)
    base = Path(sys.executable).resolve()
    (folder / "bin" / "python").symlink_to(base)
    (folder / "pyvenv.cfg").write_text(f"home = {base.parent}\n")
    packages = folder / "lib" / f"python3.{sys.version_info.minor}" / "site-packages"
    for name in ("assert_ai", f"assert_ai-{version}.dist-info"):
        (packages / name).mkdir(parents=True)
    shutil.copy(Path(__file__).with_name("stand_in.py"), packages / "assert_ai" / "cli.py")
    (packages / f"assert_ai-{version}.dist-info" / "METADATA").write_text(f"Name: assert-ai\nVersion: {version}\n")
    return folder / "bin" / "python"


def order(api, cli, **settings):
    behavior = api.post(
        "/eval-behaviors", {"name": cli.name.lower(), "description": "Promises no refunds. 🧾 \u2028 ${X}"}
    )
    usual = {"engine": "assert-ai", "model": "openai/scripted", "prompts": 3, "scenarios": 0}
    return {"behavior_ids": [behavior["id"]], "settings": usual | settings}


def queue(api, cli, **settings):
    """For this test's daemon alone. Gives the run's path."""
    queued = api.post("/eval-runs", order(api, cli, **settings) | {"labels": {"test": cli.name}})
    return f"/eval-runs/{queued['runs'][0]['id']}"


def daemon(cli, target, *flags, env=None):
    return cli.start("runner", "--target", f"shop={target}", "--label", f"test={cli.name}", *flags, env=env)


def ended(api, path):
    while not (run := api.get(f"{path}?wait=60"))["ended_at"]:
        pass  # until the test's own timeout
    return run | {"results": api.get(f"{path}/results")["items"]}


def artifacts(api, path):
    names = [item["name"] for item in api.get(f"{path}/artifacts")["items"]]
    return {name: api.request("GET", f"{path}/artifacts/{name}")[1] for name in names}
