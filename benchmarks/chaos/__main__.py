"""The long form of the chaos test. Exits with 1 if the stored history breaks a promise."""

import argparse
import asyncio
import sys
import tempfile
from pathlib import Path

from benchmarks.chaos.storm import storm

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--faults", type=int, default=1000)
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--without-token-check", action="store_true", help="break the server, to see the check fail")
options = parser.parse_args()

with tempfile.TemporaryDirectory() as folder:
    running = storm(Path(folder), seed=options.seed, faults=options.faults, token_check=not options.without_token_check)
    outcome = asyncio.run(running)
for name, number in [*outcome.faults.items(), *outcome.figures.items(), ("violations", len(outcome.violations))]:
    print(f"{number:>8,}  {name}")
sys.exit("\n".join(outcome.violations[:20]) or 0)
