"""What every kind of check has."""

from typing import Annotated, Any

from pydantic import Field

from housecall.protocol.base import Kind, Name

Threshold = Annotated[float, Field(gt=0, le=1)]
Weight = Annotated[float, Field(gt=0, le=1e6)]


def one_or_more(value: Any) -> Any:
    """Where a list of texts is wanted, one text is a list of one."""
    return [value] if isinstance(value, str) else value


class CheckKind(Kind):
    name: Name | None = None
    weight: Weight = 1
    negate: bool = False

    @property
    def title(self) -> str:
        """What results call this check."""
        return self.name or (f"not {self.type}" if self.negate else self.type)

    @property
    def needs_expected(self) -> bool:
        return False

    @property
    def reads_expected(self) -> bool:
        """Whether `expected`, where there is one, bears on its verdict."""
        return self.needs_expected

    @property
    def passes_on_silence(self) -> bool:
        """Whether it only forbids something, so that an agent that does nothing passes it."""
        return self.negate

    def accept(self, value: Any) -> None:
        """Raise ValueError unless this check can compare an answer with the value."""

    def describe(self) -> str:
        """What the check looks for, in words that may leave the device."""
        return self.title
