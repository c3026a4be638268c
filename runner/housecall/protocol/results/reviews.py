"""People's reviews of a judge's verdicts, and how often they agree with it."""

from datetime import datetime
from typing import Annotated

from pydantic import AfterValidator, Field

from housecall.protocol.base import Count, Name, Spec, WireModel
from housecall.protocol.text import printable

MAX_COMMENT_CHARS = 2000


class ReviewRequest(Spec):
    """`check` is the place of a judged check in the result's `checks`, counted from 0."""

    case_id: Name
    repeat: Count = 0
    check: Count
    agrees: bool
    comment: Annotated[str, Field(max_length=MAX_COMMENT_CHARS), AfterValidator(printable)] = ""


class Review(WireModel):
    """`passed` is the person's verdict. `reviewer_id` is a user's id, or that of a key of the team."""

    case_id: str
    repeat: int
    check: int
    check_name: str
    judge_passed: bool
    passed: bool
    agrees: bool
    comment: str
    reviewer: str
    reviewer_id: str
    updated_at: datetime


class Agreement(WireModel):
    """Over `count` reviews. Cohen's `kappa` is null with none, and when all verdicts on both sides are the same one."""

    count: int
    agreed: int
    rate: float | None
    kappa: float | None


class Reviews(WireModel):
    """One page of a run's reviews, and the agreement over all of them."""

    items: list[Review]
    next_cursor: str | None = None
    agreement: Agreement
