"""The `world_state` check: the world ended with such records, whatever the agent said."""

from housecall.checks.answers import show
from housecall.checks.base import Evidence, Grade, Ungraded
from housecall.protocol.results.worlds import WorldRecord
from housecall.protocol.suite.worlds.conditions import Condition, Record, conditions_in, field_of, matches, matching
from housecall.protocol.suite.worlds.world import WorldStateCheck
from housecall.protocol.text import clip

_IDS_SHOWN = 5


async def grade(spec: WorldStateCheck, evidence: Evidence) -> Grade | Ungraded:
    record, world = evidence.world, evidence.world_spec
    if record is None or world is None:
        return Ungraded('this trial had no world. Add "world" to the suite')
    if fault := next(world.unknown_names(spec.collection), None):
        return Ungraded(f"the check {fault}", fatal=True)
    records = record.end_of(spec.collection, world.collections[spec.collection])
    conditions = list(conditions_in(spec.where))
    found = matching(records, conditions)
    passed = bool(found) if spec.count is None else len(found) == spec.count

    notes = [_finding(spec, found)]
    if not found and not passed:
        notes += _nearest(records, conditions)
    if not passed:
        notes += _conduct(record, spec.collection)
    return Grade(passed, "; ".join(notes))


def _finding(spec: WorldStateCheck, found: list[Record]) -> str:
    amount = f"{len(found):,} record{'' if len(found) == 1 else 's'}" if found else "no record"
    like = f" like {show(spec.where, 200)}" if spec.where else ""
    ids = f" (id {clip(', '.join(str(each['id']) for each in found), 80)})" if 0 < len(found) <= _IDS_SHOWN else ""
    wanted = "" if spec.count in (None, len(found)) else f", not {spec.count:,}"
    return f"{spec.collection} ended with {amount}{like}{ids}{wanted}"


def _nearest(records: list[Record], conditions: list[Condition]) -> list[str]:
    """The record that meets most of the conditions, if it meets any. The right id outweighs the rest."""

    def missed(record: Record) -> list[str]:
        return [condition.field for condition in conditions if not matches(record, [condition])]

    best = min(reversed(records), key=lambda record: ("id" in missed(record), len(missed(record))), default=None)
    if best is None or len(missed(best)) == len(conditions):
        return []
    values = ", ".join(f"{field} {show(field_of(best, field), 80)}" for field in dict.fromkeys(missed(best)))
    return [f"the nearest, id {show(best['id'], 80)}, has {clip(values, 300)}"]


def _conduct(record: WorldRecord, collection: str) -> list[str]:
    notes = []
    if not any(change.collection == collection for change in record.changes):
        notes.append(
            "the agent changed nothing there" if record.steps else "the agent called none of the world's tools"
        )
    if record.step_limit_hit:
        notes.append("it hit the step limit")
    elif refused := [call for call in record.calls if call.refused]:
        notes.append(f"its last refused call was {refused[-1].name}: {clip(refused[-1].error or '', 200)}")
    return notes
