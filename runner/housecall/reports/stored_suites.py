"""What the terminal says of stored suites."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from rich.text import Text

from housecall.protocol.stored_suites import Pushed, SuiteVersion
from housecall.protocol.suite import DEFAULT_RUN_NAME
from housecall.protocol.text import clip
from housecall.reports.tables import local_time, table
from housecall.reports.wording import count


def suite_table(versions: Sequence[SuiteVersion]) -> Iterator[Text]:
    def row(one: SuiteVersion) -> list[str | Text]:
        facts = [one.id, clip(one.name, 60), str(one.version), f"{one.cases:,}", local_time(one.created_at)]
        return [*facts, clip(one.pushed_by, 40) or "-", clip(", ".join(one.targets), 60) or "-"]

    return table(["ID", "SUITE", "VERSION", "CASES", "PUSHED", "BY", "TARGETS"], [row(each) for each in versions])


def pushed_version(pushed: Pushed) -> str:
    if pushed.created:
        return f"Stored {pushed.reference}, with {count(pushed.cases, 'case')}."
    return f"{pushed.reference} already has this content, so no version was added."


def kept_targets(names: Sequence[str]) -> str:
    if list(names) == [DEFAULT_RUN_NAME]:
        what = "Its target's definition stayed on this device: it will test the agent of the device that runs it."
    else:
        what = f"Only the names of these targets were stored, so a device must offer them: {', '.join(names)}."
    return f"{what} To store definitions too, add --whole."


def pulled_version(version: SuiteVersion, file: Path, *, written: bool) -> str:
    if written:
        return f"Wrote {version.reference} to {file}, with {count(version.cases, 'case')}."
    return f"{file} already is {version.reference}."
