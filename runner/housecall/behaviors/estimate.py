"""How many model calls a behavior takes, known before anything is spent."""

import math

from housecall.protocol.wire.callbacks import Stage

# Cases that one call writes. More, and a reply is cut off or grows repetitive; fewer, and the brief is paid more often.
BATCH_SIZE = 10


def model_calls(prompts: int, scenarios: int, max_turns: int) -> dict[Stage, int]:
    """For a first run in which no reply is asked for again and every scenario takes all its turns.

    A later run skips the first two stages. The agent's own calls are not counted.
    """
    return {
        "systematize": 1,
        "test_set": math.ceil(prompts / BATCH_SIZE) + math.ceil(scenarios / BATCH_SIZE),
        "inference": scenarios * max_turns,
        "judge": prompts + scenarios,
    }
