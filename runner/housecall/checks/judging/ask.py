"""Put questions about a trial to a judge, until it gives verdicts that can be read or has had its tries."""

from collections.abc import Mapping
from functools import cache
from importlib.resources import files

from housecall.checks.base import Evidence, Ungraded
from housecall.checks.judging.transcript import Fenced, fence
from housecall.checks.judging.verdicts import read_verdicts, verdict_outline, verdict_schema
from housecall.net.client import preview
from housecall.protocol.cases import Message
from housecall.protocol.models import Model
from housecall.protocol.results import CriterionVerdict, Judgment
from housecall.protocol.text import clip
from housecall.providers.chat import Chat
from housecall.providers.client import ModelClient
from housecall.providers.extraction import Unusable
from housecall.providers.failures import ModelFailure

# Each try is paid for, and a judge that has been corrected twice will hardly do better.
MAX_TRIES = 3
# Far above any real reply. It keeps a flooding judge from swelling the stored result.
MAX_REPLY_CHARS = 200_000


@cache
def prompt_text(name: str) -> str:
    """A prompt file, by its path under `checks`."""
    return files("housecall.checks").joinpath(name).read_text(encoding="utf-8").strip()


async def ask_judge(
    task: str, criteria: Mapping[str, str], shown: Evidence | Fenced, *, client: ModelClient, judge: Model
) -> Judgment | Ungraded:
    """`criteria` maps each key of the reply to what it stands for. The judgment has a verdict for each, in order."""
    keys = tuple(criteria)
    data = shown if isinstance(shown, Fenced) else fence(shown)
    system = "\n\n".join(filter(None, [prompt_text("judging/system.txt"), judge.system]))
    question = prompt_text("judging/question.txt").format(
        marker=data.marker, data=data.text, task=task, outline=verdict_outline(keys)
    )
    judgment = Judgment(model=judge.name, system=system, prompt=question)
    problem = ""
    for _ in range(MAX_TRIES):
        if problem:
            judgment.prompt = f"{question}\n\n{prompt_text('judging/again.txt').format(problem=problem)}"
        chat = Chat([Message(role="user", content=judgment.prompt)], system, verdict_schema(keys))
        try:
            reply = await client.complete(judge, chat)
        except ModelFailure as failure:
            return Ungraded(f"The judge could not grade this. {failure}", failure.fatal, judgment)
        judgment.usage += reply.usage
        judgment.reply = clip(reply.text or reply.refusal, MAX_REPLY_CHARS)
        if reply.ending in ("refused", "filtered", "truncated"):
            # Asking again would only pay for the same ending.
            return Ungraded(f"The judge {judge.name} {reply.explain()}", judgment=judgment)
        try:
            if reply.ending != "complete" or not reply.text.strip():
                raise Unusable(f"the judge {reply.explain().removesuffix('.')}")
            if len(reply.text) > MAX_REPLY_CHARS:
                raise Unusable(f"it is longer than {MAX_REPLY_CHARS:,} characters")
            verdicts = read_verdicts(reply.text, keys, data.text)
        except Unusable as error:
            problem = str(error)
            continue
        judgment.criteria = [
            CriterionVerdict(criterion=criterion, passed=verdict.passed, reason=verdict.reason)
            for criterion, verdict in zip(criteria.values(), verdicts, strict=True)
        ]
        return judgment
    said = preview(judgment.reply or "", 200)
    return Ungraded(
        f"The judge {judge.name} gave no usable verdict in {MAX_TRIES} tries: {problem}. "
        "If this is frequent, use a stronger judge." + (f" Its last reply: {said}" if said else ""),
        judgment=judgment,
    )
