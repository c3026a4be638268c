"""A scripted agent that knows each task's solution. In three tasks it first makes a mistake, and waits to be told."""

import inspect
import re
import sys
from itertools import groupby
from pathlib import Path


def slug(title: str) -> str:
    """The title's runs of letters and digits, in lower case, joined by hyphens."""
    return "-".join(re.findall("[a-z0-9]+", title.lower()))


def seconds(duration: str) -> int:
    """The length of a duration such as 1h30m."""
    if not re.fullmatch(r"(\d+[hms])+", duration):
        raise ValueError(f"not a duration: {duration!r}")
    units = {"h": 3600, "m": 60, "s": 1}
    return sum(int(count) * units[unit] for count, unit in re.findall(r"(\d+)(.)", duration))


def merge(spans: list[list[int]]) -> list[list[int]]:
    """The fewest spans that cover the same points, in order."""
    merged: list[list[int]] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1][1] = max(merged[-1][1], end)
        else:
            merged.append([start, end])
    return merged


def share(cents: int, people: int) -> list[int]:
    """Equal shares, with the cents that are left going to the first."""
    each, left = divmod(cents, people)
    return [each + (place < left) for place in range(people)]


def ordinal(number: int) -> str:
    """The number with its English ending."""
    ending = "th" if number % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
    return f"{number}{ending}"


def pages(numbers: list[int]) -> str:
    """The pages as ranges, such as 1-3,7."""
    places = enumerate(sorted(set(numbers)))
    runs = [[page for _, page in run] for _, run in groupby(places, lambda pair: pair[1] - pair[0])]
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def newest(versions: list[str]) -> str:
    """The highest version, comparing its parts as numbers."""
    return max(versions, key=lambda version: [int(part) for part in version.split(".")])


def unclosed(text: str) -> str | None:
    """The brackets that would close the text, or None if it closes one that is not open."""
    waiting = []
    for character in text:
        if character in "([{":
            waiting.append(")]}"["([{".index(character)])
        elif character in ")]}" and (not waiting or waiting.pop() != character):
            return None
    return "".join(reversed(waiting))


IMPORTS = {"slug": "import re\n\n\n", "seconds": "import re\n\n\n", "pages": "from itertools import groupby\n\n\n"}
MISTAKES = {"merge": ("sorted(spans)", "spans"), "ordinal": ("(11, 12, 13)", "()"), "newest": ("int(part)", "part")}

if __name__ == "__main__":
    solution = Path("solution.py")
    name = solution.read_text().split("def ")[1].split("(")[0]
    source = IMPORTS.get(name, "") + inspect.getsource(globals()[name])
    told = "AssertionError" in sys.stdin.read()
    solution.write_text(source if told or name not in MISTAKES else source.replace(*MISTAKES[name]))
    print(f"I {'fixed' if told else 'wrote'} {name} in solution.py.")
