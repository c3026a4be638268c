"""A team's behaviors and keys on the terminal, and what running the behaviors will take."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from housecall.behaviors.estimate import model_calls
from housecall.protocol.assert_ai import ASSERT_AI, harness_calls
from housecall.protocol.providers import SavedKey
from housecall.protocol.team_behaviors import EvalSettings, TeamBehavior
from housecall.protocol.text import clip
from housecall.reports.tables import local_time, table
from housecall.reports.wording import count


def spending_plan(behaviors: Sequence[TeamBehavior], settings: EvalSettings) -> Iterator[str]:
    cases = f"{count(settings.prompts, 'prompt')} and {count(settings.scenarios, 'scenario')}"
    turns = f" of up to {count(settings.max_turns, 'turn')}" if settings.scenarios else ""
    yield f"{count(len(behaviors), 'behavior')}, with {cases}{turns}{' each' if len(behaviors) > 1 else ''}:"
    width = max(len(behavior.name) for behavior in behaviors)
    yield from (f"  {behavior.name:<{width}}  {behavior.title}" for behavior in behaviors)
    calls = sum(model_calls(settings.prompts, settings.scenarios, settings.max_turns).values()) * len(behaviors)
    models = " and ".join(model.name for model in settings.models())
    if settings.engine == ASSERT_AI:
        calls = harness_calls(settings.prompts, settings.scenarios, settings.max_turns) * len(behaviors)
        yield f"About {count(calls, 'model call')} to {models}, made by assert-ai."
    else:
        yield f"About {count(calls, 'model call')} to {models}; fewer where the cases are already written."


def behavior_table(behaviors: Sequence[TeamBehavior]) -> Iterator[Text]:
    def row(behavior: TeamBehavior) -> list[str | Text]:
        state = Text("on", "green") if behavior.enabled else Text("off", "dim")
        return [behavior.name, state, behavior.group or "the team's own", clip(behavior.title, 80)]

    return table(["NAME", "STATE", "GROUP", "TITLE"], [row(behavior) for behavior in behaviors])


def settings_table(settings: EvalSettings) -> Iterator[Text]:
    unset = {"judge_model": "(the model)", "context": "(none)", "min_pass_rate": "(the gate's default)"}
    rows = [[key, unset[key] if value in (None, "") else clip(str(value), 100)] for key, value in settings]
    return table(["SETTING", "VALUE"], rows)


def key_table(keys: Sequence[SavedKey]) -> Iterator[Text]:
    rows = [[key.provider, key.variable, key.saved_by, local_time(key.saved_at)] for key in keys]
    return table(["PROVIDER", "STANDS IN FOR", "SAVED BY", "SAVED"], rows)
