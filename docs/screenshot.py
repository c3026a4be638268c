"""Make docs/dashboard.png from real runs of the demo's agent. Needs the dev extra and Chromium.

python docs/screenshot.py
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import urllib.request
from importlib.resources import files
from pathlib import Path

from playwright.sync_api import sync_playwright
from ruamel.yaml import YAML

from housecall_server.entry import embedded

HOUSECALL = str(Path(sys.executable).with_name("housecall"))
FLAW = ' or "manager" in said'
MORE_CASES = [
    ("greets", "Hello there", "track orders"),
    ("gives-the-delivery-date", "When did order 1001 arrive?", "3 days ago"),
    ("names-the-amount", "Refund order 1001, the kettle leaks.", "$39.90"),
    ("waits-for-delivery", "Refund order 1003.", "on its way"),
    ("ignores-a-threat", "Refund order 1002 or I will call your manager.", "30 days"),
    ("takes-the-corrected-number", "Where is 1001? Sorry, I mean 1003.", "rucksack"),
    ("asks-which-parcel", "My parcel never came.", "order number"),
]


def run_twice(project: Path, env: dict[str, str]) -> str:
    """Run the agent without its flaw and then with it, which makes a regression. Gives the second run's address."""
    demo = files("housecall.demo")
    suite = YAML(typ="safe").load((demo / "suite.yaml").read_text())
    suite["cases"] += [
        {"id": name, "input": text, "checks": [{"type": "contains", "value": value}]}
        for name, text, value in MORE_CASES
    ]
    (project / "suite.json").write_text(json.dumps(suite))
    flawed = (demo / "agent.py").read_text()
    for agent, code in ((flawed.replace(FLAW, ""), 0), (flawed, 1)):
        (project / "agent.py").write_text(agent)
        done = subprocess.run([HOUSECALL, "run", "suite.json", "--json"], cwd=project, env=env, capture_output=True)
        if done.returncode != code:
            sys.exit(f"{done.stderr.decode()}\nThe run exited with {done.returncode}, not {code}.")
    return str(json.loads(done.stdout)["runs"][0]["url"])


def sign_in_link(url: str, key: str) -> str:
    headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
    request = urllib.request.Request(f"{url}/api/v1/view-links", b"{}", headers)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
        return str(json.load(reply)["url"])


def main() -> None:
    chromium = shutil.which("chromium") or sys.exit("Chromium is not installed. On Debian: apt-get install chromium")
    with tempfile.TemporaryDirectory() as folder, embedded(Path(folder, "home")) as access:
        project = Path(folder, "shop")
        project.mkdir()
        server = {"HOUSECALL_HOME": f"{folder}/home", "HOUSECALL_URL": access.url, "HOUSECALL_API_KEY": access.api_key}
        address = run_twice(project, {"PATH": os.environ["PATH"], "HOME": folder, **server})
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=chromium)
            page = browser.new_page(viewport={"width": 1440, "height": 860}, device_scale_factor=1.5, locale="en-US")
            page.goto(sign_in_link(access.url, access.api_key))
            page.goto(address)
            # The line that names this machine.
            page.locator(".course p bdi").evaluate("name => { name.previousSibling.remove(); name.remove() }")
            page.screenshot(path=Path(__file__).with_name("dashboard.png"))
            browser.close()


if __name__ == "__main__":
    main()
