"""Build the assert-ai spec for a behavior, and the job that sends it to a runner."""

import re
import secrets
from collections.abc import Collection
from typing import Any

from sqlalchemy import Connection, select

from housecall.protocol.wire.assert_ai import ASSERT_AI, BUNDLE, HarnessSpec
from housecall.protocol.wire.frames import AGENT_EVAL_V1, SUITE_V1, EvalJob, JobFile
from housecall.protocol.wire.library import EvalSettings, TeamBehavior
from housecall_server.core.tables.identity import runners
from housecall_server.runs.specs import StoredSpec

# assert-ai's default of 25 would leave most categories of a small run without a case.
_FEWEST_CATEGORIES, _MOST_CATEGORIES = 4, 25
_CASES_PER_CATEGORY = 4


def as_assert_ai(ours: StoredSpec, behavior: TeamBehavior, settings: EvalSettings) -> StoredSpec:
    """Convert `ours`, the same run for Housecall's engine. Its gate, target and providers are kept."""
    spec = harness_spec(behavior, settings)
    outline = ours.outline._replace(suite=spec.suite, run=spec.run, engine=ASSERT_AI, generates=False)
    return StoredSpec(outline, spec.as_written(), ours.case_ids)


def harness_spec(behavior: TeamBehavior, settings: EvalSettings) -> HarnessSpec:
    # The name must be new. Given a known name, assert-ai calls no model and returns the old results.
    suite, run = _folder_name(behavior.name), f"assert-ai-{secrets.token_hex(4)}"
    counts = {"prompt": settings.prompts, "scenario": settings.scenarios}
    categories = min(max(sum(counts.values()) // _CASES_PER_CATEGORY, _FEWEST_CATEGORIES), _MOST_CATEGORIES)
    inference: dict[str, Any] = {"max_turns": settings.max_turns, "concurrency": settings.concurrency}
    spec = {
        "suite": suite,
        "run": run,
        "behavior": {"name": suite, "description": behavior.description},
        **({"context": settings.context} if settings.context.strip() else {}),
        "default_model": {"name": settings.model},
        "pipeline": {
            "systematize": {"web_search": False, "behavior_category_count": categories},
            "test_set": {kind: {"sample_size": count} for kind, count in counts.items() if count},
            "inference": inference | ({"tester": {}} if settings.scenarios else {}),
            "judge": {"model": {"name": settings.judge_model or settings.model}},
        },
    }
    return HarnessSpec.model_validate(spec)


def _folder_name(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.-]+|\.{2,}", "-", name).lstrip("._-")[:100].rstrip(".") or "behavior"


def as_harness_job(db: Connection, job: EvalJob, runner_id: str, target_name: str | None) -> EvalJob:
    """Add assert-ai's files to a job, and the endpoint at which the runner reported finding the agent."""
    device = db.execute(select(runners.c.device).where(runners.c.id == runner_id)).scalar_one()
    if url := (device.get("discovery") or {}).get("url"):
        job.spec["pipeline"]["inference"]["target"] = {"endpoint": url}
    files = [JobFile(path=path, text=text) for path, text in BUNDLE.items()]
    return job.model_copy(update={"engine": ASSERT_AI, "files": files, "target": target_name})


def runs_only_assert_ai(capabilities: Collection[str] | None) -> bool:
    return capabilities is not None and AGENT_EVAL_V1 in capabilities and SUITE_V1 not in capabilities
