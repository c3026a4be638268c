"""A run's cap on what its model calls cost. Each request reserves its worst case before it is sent."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Self

from housecall.protocol.results.trials import COST_DIGITS
from housecall.protocol.suite.models import Model
from housecall.protocol.text import dump_json
from housecall.system.providers.chat import Chat
from housecall.system.providers.endpoints import split_name
from housecall.system.providers.failures import Cause, ModelFailure
from housecall.system.providers.formats.anthropic import DEFAULT_MAX_TOKENS
from housecall.wording.runs import dollars

# Sent under a budget for a model without max_tokens. Higher, and older models refuse it; lower cuts replies off.
BUDGET_MAX_TOKENS = 4096
# What a provider adds to our text: a chat template, its own instructions about a schema, and each message's role.
_ADDED_TO_A_CALL = 512
_ADDED_TO_A_MESSAGE = 16

# Amounts are integers, so that many reservations and releases add up to no rounding error.
_UNITS_A_DOLLAR: int = 10**COST_DIGITS


def output_bound(model: Model) -> int:
    if model.max_tokens:
        return model.max_tokens
    return DEFAULT_MAX_TOKENS if split_name(model.name)[0].api == "anthropic" else BUDGET_MAX_TOKENS


def input_bound(chat: Chat) -> int:
    """An upper bound on the input tokens, counted in bytes. For English it is about four times too high."""
    texts = [chat.system or "", *(message.content for message in chat.messages)]
    size = sum(len(text.encode(errors="replace")) + _ADDED_TO_A_MESSAGE for text in texts)
    return size + _ADDED_TO_A_CALL + (len(dump_json(chat.schema)) if chat.schema else 0)


def did_no_work(status: int) -> bool:
    """Whether the status proves that the model did not run. After others, such as a gateway's 504, it may have."""
    return (300 <= status < 500 and status != 408) or status in (503, 529)


def in_units(usd: float) -> int:
    return round(usd * _UNITS_A_DOLLAR)


class Budget:
    """Keeps what is spent plus what is reserved within the cap.

    `note` is called with each change in what may have been charged. `stopped` says why no more trials should start.
    """

    def __init__(self, cap_usd: float, note: Callable[[int], None]) -> None:
        self.cap = in_units(cap_usd)
        self.spent = 0
        self.stopped: str | None = None
        self.note = note
        self._reserved = 0
        self._freed = asyncio.Event()

    async def reserve(self, model: str, worst_usd: float) -> "Reservation":
        """Reserve a call's worst case, waiting for calls in flight to free enough.

        Raises ModelFailure if they cannot.
        """
        worst = in_units(worst_usd)
        while worst and self.spent + self._reserved + worst > self.cap:
            if self.spent + worst > self.cap:
                cap, left = (dollars(max(units, 0) / _UNITS_A_DOLLAR) for units in (self.cap, self.cap - self.spent))
                raise self.stop(
                    f"The budget is used up: {left} of max_cost {cap} is left, and a call to {model} may cost up to "
                    f"{dollars(worst_usd)}. Raise --max-cost, or lower the model's max_tokens."
                )
            await self._freed.wait()
        self._reserved += worst
        return Reservation(self, worst)

    def stop(self, reason: str) -> ModelFailure:
        """Mark the budget as used up. Every trial gets the first reason, so that reports show it once."""
        self.stopped = self.stopped or reason
        return ModelFailure(Cause.BUDGET, self.stopped)

    def release(self, reserved: int, charged: int) -> None:
        self._reserved -= reserved
        self.spent += charged
        self._freed.set()
        self._freed = asyncio.Event()


class Reservation:
    """One request's share of a budget, if there is one. Once sent, it is charged in full until `cost` corrects it."""

    def __init__(self, budget: Budget | None = None, worst: int = 0) -> None:
        self._budget = budget
        self._worst = worst
        self._charged = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._budget:
            self._budget.release(self._worst, self._charged)

    def sending(self) -> None:
        if self._budget:
            try:
                self._budget.note(self._worst)
            except OSError as error:
                advice = "Free some space, and retry the run."
                raise self._budget.stop(f"Cannot record what the budget spends: {error.strerror}. {advice}") from None
            self._charged = self._worst

    def cost(self, usd: float | None) -> None:
        if self._budget and usd is not None:
            before, self._charged = self._charged, in_units(usd)
            with suppress(OSError):  # the worst case then stays on record
                self._budget.note(self._charged - before)
