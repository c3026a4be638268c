"""The pages that a user reads, and the examples in them."""

import re
import shlex
from pathlib import Path
from textwrap import dedent

ROOT = Path(__file__).parents[2]
PAGES = {
    file.relative_to(ROOT).as_posix(): file.read_text(encoding="utf-8")
    for file in sorted([ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*/README.md")])
}
_BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.M | re.S)


def blocks(page, *languages):
    return [dedent(text) for language, text in _BLOCK.findall(PAGES[page]) if language in languages]


def prose(page):
    return _BLOCK.sub("", PAGES[page])


def spans(page):
    """Its inline code, which may be broken over two lines."""
    return [" ".join(span.split()).replace("\\|", "|") for span in re.findall(r"`([^`]+)`", prose(page))]


def command_lines(page):
    """The arguments of each `housecall` in its blocks, with the file that it has on stdin, if any."""
    for block in blocks(page, "sh", ""):
        for line in block.splitlines() if "──" not in block else ():  # not the diagram
            for rest in re.split(r"(?:^|[\s/])housecall (?=[a-z-])", re.split(r"(?:^|\s)#", line)[0])[1:]:
                command, _, stdin = re.split(r" [|>&]|[;)]|(?<=\w)'(?: |$)", rest)[0].partition(" < ")
                yield shlex.split(command), stdin.strip()


def comments(page):
    return [found for block in blocks(page, "sh", "") for found in re.findall(r"(?:^|\s)# (.*)", block, re.M)]
