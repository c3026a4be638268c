"""Search for faults in one parser with atheris: python -m tests.fuzzing.search PARSER CPU_SECONDS FOLDER.

Install atheris first. PARSER is sse, judge, events, cases or assert-ai; parsers.py states what each promises.
The folder keeps the inputs that reached new code, and the smallest input for each place where a fault was raised.
"""

import os
import random
import sys
import time
import traceback
from collections import deque
from pathlib import Path

import atheris

from tests.fuzzing.mutating import mutate

with atheris.instrument_imports(include=["housecall", "housecall_server"]):
    from tests.fuzzing.parsers import PARSERS

    for each in PARSERS.values():  # what a parser imports only once it needs it
        for seed in each.seeds:
            each.read(seed)


def search(parser, seconds, folder):
    words, faults, counts = parser.words(), {}, {True: 0, False: 0}
    (corpus := folder / "corpus").mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(parser.seeds):
        (corpus / f"seed-{number}").write_bytes(seed)
    whole = deque(parser.seeds, maxlen=2000)
    started = time.process_time()

    def damage(data, most, seed):
        rng = random.Random(seed)
        # Most new code is reached by refusals, so left alone the search would drift away from whole inputs.
        data = rng.choice(rng.choice([whole, parser.seeds])) if rng.random() < 0.5 else data
        return atheris.Mutate(data, most) if rng.random() < 0.3 else mutate(data, words, rng)[:most]

    def attempt(data):
        try:
            counts[accepted := parser.read(data)] += 1
            if accepted:
                whole.append(data)
        except Exception as error:
            frames = [frame for frame in traceback.extract_tb(error.__traceback__) if "site-packages" not in frame[0]]
            place = f"{type(error).__name__}-{Path(frames[-1].filename).stem}-{frames[-1].lineno}"
            if len(data) < faults.get(place, sys.maxsize):
                faults[place] = len(data)
                (folder / place).write_bytes(data)
        if (spent := time.process_time() - started) > seconds:
            print(f"{spent:.0f} CPU seconds: {counts[True]:,} accepted, {counts[False]:,} refused", file=sys.stderr)
            print(f"Faults: {', '.join(faults) or 'none'}", file=sys.stderr, flush=True)
            os._exit(bool(faults))  # libFuzzer takes any other way out for a crash

    flags = ["-max_len=12000", "-timeout=60", f"-artifact_prefix={folder}/", str(corpus)]
    atheris.Setup([sys.argv[0], *flags], attempt, custom_mutator=damage)
    atheris.Fuzz()


if __name__ == "__main__":
    search(PARSERS[sys.argv[1]], float(sys.argv[2]), Path(sys.argv[3]))
