"""From a project folder, or an address, to one agent."""

import shlex
import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from housecall.device.discovery.candidates import Ask, Candidate, Findings
from housecall.device.discovery.listeners import find_listeners, is_too_wide
from housecall.device.discovery.probing import SILENT, Prober, probe_all
from housecall.device.discovery.surroundings import Surroundings
from housecall.errors import UsageError
from housecall.net.client import Http
from housecall.protocol.devices import Discovery
from housecall.protocol.http_target import HttpTarget, origin_of
from housecall.protocol.templates import PLACEHOLDER
from housecall.protocol.text import clip
from housecall.reports.starter import target_yaml

_MAX_LISTED = 20


@dataclass(frozen=True)
class Found:
    target: HttpTarget
    record: Discovery


@dataclass(frozen=True)
class Search:
    """Without `ask`, several equally good candidates are an error."""

    site: Surroundings
    say: Callable[[str], None]
    ask: Ask | None = None

    async def in_project(self) -> Found:
        """Raises UsageError unless it comes to exactly one agent."""
        findings = await survey(self.site.project, self.site.http)
        if not findings.candidates:
            raise UsageError(none_found(self.site.project, findings))
        return await self._settle(findings)

    async def at(self, given: HttpTarget) -> HttpTarget:
        """The shape of the agent at an address that the user gave. Without a path, its route is looked for too."""
        origin = origin_of(given.url)
        if "@" in origin or PLACEHOLDER.search(origin):
            return given
        prober = Prober(self.site.http, origin)
        findings = await prober.findings()
        if given.url.rstrip("/") == origin and findings.candidates:
            return (await self._settle(_best_of(findings))).target
        if not prober.speaks_http:
            self.say(f"Warning: cannot reach {origin}, so the target has the default shape. Is the agent running?")
            return given
        same = [one for one in findings.candidates if given.url in (one.target.url, one.target.describe())]
        return (await self._settle(Findings(same or [Candidate(given, "you named it")]))).target

    async def _settle(self, findings: Findings) -> Found:
        candidates = findings.candidates
        if len(candidates) == 1:
            chosen, how = candidates[0], "the only agent running in this project"
        elif self.ask:
            chosen, how = candidates[self.ask([f"{one.label}: {one.why}" for one in candidates])], "chosen by the user"
        else:
            raise UsageError(several_found(findings))
        # One of these may be the agent that was meant, stuck in a long call.
        silent = [probe.url for probe in findings.passed_over if (probe.why or "").startswith(SILENT)]
        doubt = f" No answer came from {', '.join(silent[:_MAX_LISTED])}." if silent else ""
        self.say(f"Found the agent at {chosen.label}: {chosen.why}.{doubt}")
        if not (chosen.answer_known or chosen.target.is_openai):
            from housecall.device.discovery.sampling import with_answer_shape

            chosen = await with_answer_shape(chosen, self.site, self.say)
        for note in chosen.notes:
            self.say(self.site.redact(note))
        return Found(chosen.target, findings.record(chosen, how))


async def survey(project: Path, http: Http) -> Findings:
    """The project's best candidates. Sends GETs alone, and only to the project's own listeners."""
    findings, probers = Findings(), []
    for listener in find_listeners(project):
        if listener.passed_over:
            findings.pass_over(listener.origin, f"{listener.passed_over} ({listener.process})")
        else:
            probers.append(Prober(http, listener.origin, listener.process, listener.is_busy))
    # A listener's many routes come last, so that they never crowd another listener out of the record.
    for found in sorted(map(_best_of, await probe_all(probers)), key=lambda found: len(found.passed_over)):
        findings.candidates += found.candidates
        findings.passed_over += found.passed_over
    findings.candidates.sort(key=lambda one: one.target.url)
    findings.keep(lambda one: one.sure, "another listener looks more like an agent")
    return findings


def _best_of(found: Findings) -> Findings:
    found.keep(lambda one: one.sure, "another route looks more like an agent")
    found.keep(lambda one: not one.streams, "another route gives its answer whole")
    return found


def none_found(project: Path, findings: Findings) -> str:
    if is_too_wide(project):
        lines = [f"No agent was looked for, since programs of every kind run in {project}."]
        advice = "Change to your project's folder, or pass --path DIR."
    else:
        lines = [f"No agent was found in {project}."]
        advice = "Start your agent from that folder, and try again."
        if not findings.passed_over:
            lines.append("None of your processes that were started there listens on a port.")
    lines += [f"  {probe.url}: {probe.why}" for probe in findings.passed_over[:_MAX_LISTED]]
    if len(findings.passed_over) > _MAX_LISTED:
        lines.append(f"  and {len(findings.passed_over) - _MAX_LISTED} more")
    return "\n".join(
        [
            *lines,
            f"{advice} Or name it, as for one in a container: --target http://127.0.0.1:8000/chat, "
            "--target py:module:function or --target cmd:COMMAND.",
        ]
    )


def several_found(findings: Findings) -> str:
    lines = [
        f"Found {len(findings.candidates)} agents. Choose one: run its command, or put its lines in housecall.yaml."
    ]
    for candidate in findings.candidates[:_MAX_LISTED]:
        lines += [
            "",
            f"{clip(candidate.label, 300)}: {candidate.why}",
            f"  housecall init --target {shlex.quote(candidate.target.describe())}",
            textwrap.indent(target_yaml(candidate.target), "  ").rstrip(),
        ]
    return "\n".join(lines)
