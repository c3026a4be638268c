"""The short, bounded form of a result that is stored beside it, for lists, searches and breakdowns."""

from typing import Any, Literal, NamedTuple

from housecall.protocol.results import CheckResult, TrialResult
from housecall.protocol.text import as_text, clip, dump_json, printable
from housecall.reports.grading import counted, deciding_checks, score_standing
from housecall.reports.wording import SKIPPED

SEARCHED_CHARS = 1000
_SHOWN_CHARS = 240
_MAX_FACETS = 200

FacetKind = Literal["tag", "check", "forbidden", "permitted", "category"]


class Facet(NamedTuple):
    """A tag of the trial, or how it did on a check or a behavior's category. `ok` is null if that was not graded."""

    kind: FacetKind
    name: str
    ok: bool | None = None

    def stored(self) -> str:
        """As it stands in a preview's facets. Quotes within a name are escaped, so no other facet contains it."""
        return dump_json(tuple(self)).decode()


def preview_of(result: TrialResult) -> dict[str, Any]:
    """The columns of `previews`, apart from its key."""
    texts = {"input": _line(result.input), "output": _line(result.output), "reason": _line(_reason(result))}
    tags = _line(" ".join(result.tags))
    return {
        **{name: clip(text, _SHOWN_CHARS) for name, text in texts.items()},
        "facets": f"[{','.join(facet.stored() for facet in _facets(result)[:_MAX_FACETS])}]",
        "words": "\n".join([result.case_id, tags, *texts.values()]).casefold(),
    }


def searchable(text: str) -> str:
    return _line(text).casefold()


def _line(value: Any) -> str:
    return "" if value is None else printable(" ".join(clip(as_text(value), SEARCHED_CHARS).split()))


def _reason(result: TrialResult) -> str:
    """Why the trial has its outcome: its error, or the checks that decided it."""
    if result.error:
        return result.error
    if result.skipped:
        return SKIPPED
    checks = deciding_checks(result)
    if result.outcome == "pass":
        # The checks that every case shares come first, and say the same of each.
        checks = [check for check in reversed(result.checks) if check.passed and counted(check, result)]
    return " · ".join(filter(None, [score_standing(result).removesuffix("."), *map(_said_by, checks[:5])]))


def _said_by(check: CheckResult) -> str:
    return f"{check.name}: {check.reason}" if check.reason else check.name


def _facets(result: TrialResult) -> list[Facet]:
    kinds: dict[bool | None, FacetKind] = {False: "forbidden", True: "permitted", None: "category"}
    ran = (check for check in result.checks if not check.skipped)
    graded = [Facet("check", check.name + " (advisory)" * check.advisory, check.passed) for check in ran]
    if result.outcome in ("pass", "fail"):
        findings = [finding for check in result.checks for finding in check.findings]
        graded += [Facet(kinds[finding.permissible], finding.name, not finding.violated) for finding in findings]
    # A check of several turns counts once for the trial, by its worst verdict.
    worst_last = sorted(graded, key=lambda facet: (True, None, False).index(facet.ok))
    facets = [*(Facet("tag", tag) for tag in result.tags), *worst_last]
    named = (facet._replace(name=printable(clip(facet.name, _SHOWN_CHARS))) for facet in facets)
    return list({facet[:2]: facet for facet in named}.values())
