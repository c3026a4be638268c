"""Find one agent, in a project's running processes or at an address."""

import shlex
import textwrap
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from housecall.device.discovery.candidates import Ask, Candidate, Findings
from housecall.device.discovery.listeners import find_listeners, is_too_wide
from housecall.device.discovery.probing import Prober, probe_all
from housecall.errors import UsageError
from housecall.protocol.results.trials import Answer
from housecall.protocol.suite.http_target import SHAPES_WITH, HttpTarget, origin_of
from housecall.protocol.suite.templates import PLACEHOLDER
from housecall.protocol.text import clip
from housecall.protocol.wire.devices import Discovery
from housecall.suites.starter import target_yaml
from housecall.system.net.client import Http
from housecall.system.project import Project
from housecall.targets.http.adapter import adapter_of

_MAX_LISTED = 20


@dataclass(frozen=True)
class FoundAgent:
    """`answer` is its reply to the greeting, if the search had to prove that it answers."""

    target: HttpTarget
    record: Discovery
    answer: Answer | None = None


@dataclass(frozen=True)
class Search:
    """Without `ask`, several equally good candidates are an error.

    With `proves`, an agent that gives no answer is too.
    """

    project: Project
    say: Callable[[str], None]
    ask: Ask | None = None
    proves: bool = False
    app: str | None = None  # chooses among a server's apps

    async def in_project(self) -> FoundAgent:
        """Raises UsageError unless it comes to exactly one agent."""
        findings = await survey(self.project.folder, self.project.http)
        if not findings.candidates:
            raise UsageError(none_found(self.project.folder, findings))
        return await self._settle(findings)

    async def at(self, given: HttpTarget) -> FoundAgent:
        """The agent at an address that the user gave. Without a path, its route is looked for too."""
        return await self._settle(await self._findings_at(given))

    async def published_by(self, given: HttpTarget) -> FoundAgent | None:
        """For an address without a path: the protocol that the server says it speaks. The agent gets no call."""
        findings = await self._findings_at(given)
        # A route such as /v1/models does not say that the address itself takes no message.
        is_published = all(one.target.shape and adapter_of(one.target.shape).routes for one in findings.candidates)
        return await self._settle(findings) if is_published else None

    async def instead_of(self, given: HttpTarget) -> HttpTarget | None:
        """After calls to a bare URL have failed: a target that calls the same agent in another way, if one fits."""
        found = (await self.at(given)).target
        asks = ("protocol", "url", "body", "model", "headers")
        return found if any(getattr(found, key) != getattr(given, key) for key in asks) else None

    async def _findings_at(self, given: HttpTarget) -> Findings:
        named, origin = Candidate(given, "you named it"), origin_of(given.url)
        if "@" in origin or PLACEHOLDER.search(given.url) or given.protocol == "websocket":
            return Findings([named])
        prober = Prober(self.project.http, origin)
        findings = await prober.findings()
        if given.is_a_server:
            return _best_of(findings) if findings.candidates else Findings([replace(named, model=prober.model)])
        same = [one for one in findings.candidates if given.url in (one.target.url, one.target.address)]
        published = await prober.published_at(given.url) if prober.speaks_http and "?" not in given.url else []
        return Findings(published or same or [replace(named, model=prober.model)])

    async def _settle(self, findings: Findings) -> FoundAgent:
        candidates = findings.candidates
        if self.app and not (candidates := [one for one in candidates if one.target.app == self.app]):
            apps = ", ".join(filter(None, (one.target.app for one in findings.candidates)))
            raise UsageError(
                f'No app "{self.app}" was found. ' + (f"Use one of: {apps}." if apps else "Leave out --app.")
            )
        if len(candidates) == 1:
            chosen, how = candidates[0], "the only agent running in this project"
        elif self.ask:
            chosen, how = candidates[self.ask([f"{one.label}: {one.why}" for one in candidates])], "chosen by the user"
        else:
            raise UsageError(several_found(findings))
        answer = None
        if self.proves or not chosen.answer_known:
            chosen, answer = await self._greet(chosen)
        # One of these may be the agent that was meant, stuck in a long call.
        doubt = f" No answer came from {', '.join(findings.silent[:_MAX_LISTED])}." if findings.silent else ""
        self.say(self.project.redact(f"Found the agent at {chosen.label}: {chosen.why}.{doubt}"))
        for note in chosen.notes:
            self.say(self.project.redact(note))
        return FoundAgent(chosen.target, findings.record(chosen, how), answer)

    async def _greet(self, candidate: Candidate) -> tuple[Candidate, Answer | None]:
        from housecall.device.discovery.greeting import greet, proved

        greeted = await greet(candidate, self.project, self.say)
        if self.proves and (greeted := await proved(greeted, self.project)).failure:
            raise UsageError(self.project.redact(_unanswered(greeted.candidate, greeted.failure)))
        note = [f"The greeting got no answer. {greeted.failure}"] if greeted.failure else []
        return greeted.candidate.changed(*note), greeted.answer


def _unanswered(candidate: Candidate, failure: Exception | None) -> str:
    lines = [
        f"No answer came from {candidate.target.describe()}, so nothing was written.",
        str(failure),
        *candidate.notes,
    ]
    if candidate.target.protocol in SHAPES_WITH["model"] and not candidate.target.model:
        lines.append('The request named the model "default". If the server wants another, add "model" to the target.')
    advice = "Mend that and try again, or describe the agent in housecall.yaml yourself, starting from:"
    return "\n".join([*lines, advice, textwrap.indent(target_yaml(candidate.target), "  ").rstrip()])


async def survey(folder: Path, http: Http) -> Findings:
    """The project's best candidates. Only the project's own listeners are contacted, and none is given work."""
    findings, probers = Findings(), []
    for listener in find_listeners(folder):
        if listener.passed_over:
            findings.pass_over(listener.origin, f"{listener.passed_over} ({listener.process})")
        else:
            probers.append(Prober(http, listener.origin, listener.process, listener.is_busy))
    # A listener's many routes come last, so that they never crowd another listener out of the record.
    for found in sorted(map(_best_of, await probe_all(probers)), key=lambda found: len(found.passed_over)):
        findings.candidates += found.candidates
        findings.passed_over += found.passed_over
        findings.silent += found.silent
    findings.candidates.sort(key=lambda one: one.target.url)
    findings.keep(lambda one: one.sure, "another listener looks more like an agent")
    return findings


def _best_of(found: Findings) -> Findings:
    found.keep(lambda one: one.sure, "another route looks more like an agent")
    found.keep(lambda one: not one.streams, "another route gives its answer whole")
    return found


def none_found(folder: Path, findings: Findings) -> str:
    if is_too_wide(folder):
        lines = [f"No agent was looked for, since programs of every kind run in {folder}."]
        advice = "Change to your project's folder, or pass --path DIR."
    else:
        lines = [f"No agent was found in {folder}."]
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
        app = ["--app", candidate.target.app] if candidate.target.app else []
        lines += [
            "",
            f"{clip(candidate.label, 300)}: {candidate.why}",
            f"  housecall init {shlex.join(['--target', candidate.target.address, *app])}",
            textwrap.indent(target_yaml(candidate.target), "  ").rstrip(),
        ]
    return "\n".join(lines)
