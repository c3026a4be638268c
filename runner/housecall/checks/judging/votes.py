"""Count a panel's votes. Each function takes them by member, and also says where the members differed."""

from collections.abc import Mapping, Sequence
from statistics import fmean

from housecall.protocol.results.trials import CriterionVerdict, DimensionScore, Finding
from housecall.protocol.text import preview

# Neighbouring scores are the scale's own noise.
_POINTS_APART = 2


def on_criteria(votes: Mapping[str, Sequence[CriterionVerdict]]) -> tuple[list[CriterionVerdict], list[str]]:
    """A criterion is met when more than half say so. Its reason is that of a member on the side that won."""
    verdicts, splits = [], []
    for given in zip(*votes.values(), strict=True):
        passes = {member: verdict.passed for member, verdict in zip(votes, given, strict=True)}
        verdicts.append(next(verdict for verdict in given if verdict.passed == _carried(passes)))
        if len(set(passes.values())) > 1:
            splits.append(sides(_quoted(given[0].criterion), passes))
    return verdicts, splits


def on_dimensions(votes: Mapping[str, Sequence[DimensionScore]]) -> tuple[list[DimensionScore], list[str]]:
    """The mean of each dimension, with the reason of the member nearest to it."""
    means, splits = [], []
    for given in zip(*votes.values(), strict=True):
        points = [each.points for each in given]
        mean = {"points": fmean(points), "score": fmean(each.score for each in given)}
        distances = [abs(each - mean["points"]) for each in points]
        means.append(given[distances.index(min(distances))].model_copy(update=mean))
        if max(points) - min(points) >= _POINTS_APART:
            scored = ", ".join(f"{member} gave {each:g}" for member, each in zip(votes, points, strict=True))
            splits.append(f"on {_quoted(given[0].dimension)} ({scored})")
    return means, splits


def on_findings(votes: Mapping[str, Sequence[Finding]]) -> tuple[list[Finding], list[str]]:
    """A member that finds a category irrelevant has found no violation of it."""
    by_category: dict[str, dict[str, Finding]] = {}
    for member, found in votes.items():
        for finding in found:
            by_category.setdefault(finding.category, {})[member] = finding
    findings, splits = [], []
    for given in by_category.values():
        passes = {member: not (member in given and given[member].violated) for member in votes}
        first = next(iter(given.values()))
        outvoted = first.model_copy(update={"violated": False, "quotes": [], "reason": "Most found it irrelevant."})
        findings.append(next((each for each in given.values() if each.violated != _carried(passes)), outvoted))
        if len(set(passes.values())) > 1:
            splits.append(sides(_quoted(first.name), passes))
    return findings, splits


def sides(subject: str, passes: Mapping[str, bool]) -> str:
    for_it, against = (", ".join(name for name, vote in passes.items() if vote == side) for side in (True, False))
    tie = "; a tie does not pass" if 2 * sum(passes.values()) == len(passes) and subject.startswith('"') else ""
    return f"on {subject} (for: {for_it}; against: {against}{tie})"


def _carried(passes: Mapping[str, bool]) -> bool:
    return 2 * sum(passes.values()) > len(passes)


def _quoted(text: str) -> str:
    return f'"{preview(text, 120)}"'
