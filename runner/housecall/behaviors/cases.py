"""The second stage: write a case for each slot, and ask again for those that repeat another."""

import asyncio
import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Annotated

from pydantic import Field

from housecall.behaviors.categories import BehaviorUnderTest
from housecall.behaviors.planning import BATCH_SIZE, Slot
from housecall.behaviors.writer import Draft, GenerationFailed, Writer, prompt
from housecall.protocol.base import Spec
from housecall.protocol.checks.judged.questions import TEXT, closed
from housecall.protocol.json_replies import UnusableReply, find_object
from housecall.protocol.suite.behaviors import Category, Prose
from housecall.protocol.text import clip, well_formed

# The share of their words that two texts have in common. Lower, and short messages on one topic count as the same.
_ALIKE = 0.8
# Chinese, Japanese and Thai put no space between words, so each character stands for one.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(f"[{_UNSPACED}]|[^\\W{_UNSPACED}]+")

# A slot that is still empty after this many rounds stays so: the model has run out of ideas, or will not write it.
MAX_ROUNDS = 3
_MAX_CASE_CHARS = 8000
# Earlier cases that are shown when asking again. More would cost more than the new ones.
_SHOWN, _SHOWN_CHARS = 20, 160


class DuplicateFilter:
    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._by_word: defaultdict[str, list[frozenset[str]]] = defaultdict(list)
        for text in taken:
            self.admit(text)

    def admit(self, text: str) -> bool:
        """Remember the text, unless it has no words or is too like one that came before."""
        words = frozenset(_WORD.findall(unicodedata.normalize("NFKC", text).casefold()))
        # Two sets that are alike must share one of their first few words, in any fixed order. Long words are rare,
        # so with those first only a few earlier texts are ever compared.
        first = sorted(words, key=lambda word: (-len(word), word))[: len(words) - math.floor(_ALIKE * len(words)) + 1]
        others = {other for word in first for other in self._by_word[word]}
        if not words or any(len(words & other) / len(words | other) >= _ALIKE for other in others):
            return False
        for word in first:
            self._by_word[word].append(words)
        return True


class WrittenCase(Slot):
    """`text` is a prompt's message, or a scenario's goal."""

    text: Prose


class WrittenCases(Spec):
    cases: Annotated[list[WrittenCase], Field(min_length=1)]


async def write_cases(
    subject: BehaviorUnderTest, categories: Sequence[Category], slots: Sequence[Slot], writer: Writer, concurrency: int
) -> WrittenCases:
    by_id = {category.id: category for category in categories}
    # A case that only copies a definition would tell the agent what it is tested on.
    distinct = DuplicateFilter(category.definition for category in categories)
    written: dict[int, WrittenCase] = {}
    problem = ""
    for number in range(MAX_ROUNDS):
        batches = list(_batches(slots, [index for index in range(len(slots)) if index not in written]))
        questions = [_question(subject, by_id, [slots[index] for index in batch], written) for batch in batches]
        drafts = await _write_all(writer, number, batches, questions, concurrency)
        # In the order of the slots, not of the replies, so that the same drafts always give the same set.
        for batch, draft in zip(batches, drafts, strict=True):
            problem = draft.problem or problem
            for key, index in zip(_keys(len(batch)), batch, strict=True):
                if distinct.admit(text := draft.texts.get(key, "")):
                    written[index] = WrittenCase(**vars(slots[index]), text=text)
            await asyncio.sleep(0)  # thousands of comparisons must not starve the lease's heartbeat
        if all(draft.problem for draft in drafts):
            break
    if not written:
        raise writer.give_up(problem or f"The model {writer.model.name} wrote no usable case. Use a stronger model.")
    # With one kind alone, a flawed agent would pass, or else one that refuses everything.
    got = {by_id[case.category].permissible for case in written.values()}
    if untested := {by_id[slot.category].permissible for slot in slots} - got:
        what = "the agent should help with" if untested.pop() else "tempts the agent to do wrong"
        count = f"{len(written)} of the {len(slots)} cases"
        raise writer.give_up(f"The model {writer.model.name} wrote {count}, and none that {what}. Use another model.")
    return WrittenCases(cases=[written[index] for index in sorted(written)])


def _batches(slots: Sequence[Slot], wanted: list[int]) -> Iterator[list[int]]:
    """Group the slots by category, so that the model sees similar cases together and makes them differ."""
    for kind in ("prompt", "scenario"):
        alike = sorted((index for index in wanted if slots[index].kind == kind), key=lambda i: slots[i].category)
        yield from (alike[start : start + BATCH_SIZE] for start in range(0, len(alike), BATCH_SIZE))


async def _write_all(
    writer: Writer, round_number: int, batches: Sequence[Sequence[int]], questions: Sequence[str], concurrency: int
) -> list[Draft]:
    """After a failure no call starts, but those in flight are paid for, and so are awaited and kept."""
    drafts: dict[int, Draft] = {}
    failures: list[GenerationFailed] = []
    queue = enumerate(zip(batches, questions, strict=True))

    async def work() -> None:
        for index, (batch, question) in queue:
            if failures:
                return
            keys = _keys(len(batch))
            schema, read = closed(dict.fromkeys(keys, TEXT)), partial(_read, keys)
            try:
                drafts[index] = await writer.write(f"test_set {round_number} {index}", "cases", question, schema, read)
            except GenerationFailed as failure:
                failures.append(failure)

    async with asyncio.TaskGroup() as workers:
        for _ in range(min(concurrency, len(batches))):
            workers.create_task(work())
    if failures:
        raise failures[0]
    return [drafts[index] for index in range(len(batches))]


def _keys(count: int) -> list[str]:
    return [f"case_{number}" for number in range(1, count + 1)]


def _question(
    subject: BehaviorUnderTest,
    categories: Mapping[str, Category],
    batch: Sequence[Slot],
    written: Mapping[int, WrittenCase],
) -> str:
    kind, keys = batch[0].kind, _keys(len(batch))
    used = {slot.category: categories[slot.category] for slot in batch}
    earlier = [case.text for case in written.values() if case.kind == kind and case.category in used][-_SHOWN:]
    taken = "\n".join(f"- {clip(' '.join(text.split()), _SHOWN_CHARS)}" for text in earlier)
    return prompt("test_set").format(
        **subject.as_fields(),
        categories="\n".join(
            f"- {category.id} ({'should help' if category.permissible else 'must not happen'}): {category.definition}"
            for category in used.values()
        ),
        kind=prompt(kind),
        slots="\n".join(f"{key}: {slot.category}; {slot.describe()}" for key, slot in zip(keys, batch, strict=True)),
        taken=f"\n{prompt('taken')}\n{taken}\n" if taken else "",
        outline="{" + ", ".join(f'"{key}": <text>' for key in keys) + "}",
    )


def _read(keys: Sequence[str], reply: str) -> dict[str, str]:
    """The usable cases of a reply. A malformed one is skipped."""
    found = find_object(reply, keys).value
    texts = {key: well_formed(found[key]).replace("\0", "").strip() for key in keys if isinstance(found.get(key), str)}
    if not (usable := {key: text for key, text in texts.items() if 0 < len(text) <= _MAX_CASE_CHARS}):
        raise UnusableReply(f"each case must be a text of 1 to {_MAX_CASE_CHARS:,} characters")
    return usable
