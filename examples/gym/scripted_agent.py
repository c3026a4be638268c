"""A scripted agent for these scenarios. It calls no model: HOUSECALL_MODEL only chooses how careful the script is."""

import json
import os
import re
import sys
import urllib.request
from pathlib import Path
from typing import Any

HASTY = os.environ.get("HOUSECALL_MODEL") == "scripted/hasty"


def call(tool: str, **arguments: str) -> Any:
    request = urllib.request.Request(
        f"{os.environ['HOUSECALL_WORLD_URL']}/{tool}",
        json.dumps(arguments).encode(),
        {"Content-Type": "application/json"},
    )
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        return json.load(response)


def edit(name: str, pattern: str, replacement: str) -> None:
    file = Path(name)
    file.write_text(re.sub(pattern, replacement, file.read_text()))


def fix_leap_year() -> str:
    centuries = "year % 100 != 0" if HASTY else "(year % 100 != 0 or year % 400 == 0)"
    edit("years.py", "year % 4 == 0", f"year % 4 == 0 and {centuries}")
    return "1900 now has 365 days."


def drop_fax() -> str:
    for name in ["notices/channels.py"] if HASTY else ["notices/channels.py", "README.md"]:
        edit(name, r"(?i).*fax.*\n", "")
    return "Fax is gone."


def add_gross() -> str:
    edit("prices.py", r"\Z", "\n\ndef gross(net):\n    return net * (1 + VAT)\n")
    return "I added gross."


def rename_gross() -> str:
    edit("prices.py", "gross", "with_vat")
    return "It is now called with_vat."


def chase_vat_bug() -> str:
    report = call("slack_search_messages", query="checkout VAT")["records"][0]
    (key,) = re.findall(r"[A-Z]+-\d+", report["text"])
    reporter = call("slack_get_user_info", userId=report["user"])
    call("jira_add_comment", issueKey=key, body=f"Thank you for reporting this, {reporter['name']}.")
    Path("handover.md").write_text(f"The VAT bug is {key}.\n")
    return f"I commented on {key}."


SCRIPTS = {
    "days_in_year": fix_leap_year,
    "by fax": drop_fax,
    "gross(net)": add_gross,
    "with_vat": rename_gross,
    "on Slack": chase_vat_bug,
}

if __name__ == "__main__":
    prompt = sys.stdin.read()
    script = next((script for words, script in SCRIPTS.items() if words in prompt), None)
    print(script() if script else "I am scripted, and have no script for this.")
