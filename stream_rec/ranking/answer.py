"""What a query gives back."""

from collections.abc import Iterator
from typing import Any

import msgspec


class Recommendation(msgspec.Struct, frozen=True, gc=False):
    """Unpacks and indexes like a pair. It is no tuple because the garbage collector would visit each one."""

    item: str
    score: float
    """Higher is better. Comparable only within one answer."""

    def __iter__(self) -> Iterator[Any]:
        return iter((self.item, self.score))

    def __getitem__(self, at: int) -> Any:
        return (self.item, self.score)[at]


class Answer(list[Recommendation]):
    """Recommendations, best first."""

    __slots__ = ("personal", "snapshot", "unavailable")

    personal: bool
    """False if no click of the user was known, so that this is what is trending."""
    snapshot: str | None
    """The name of the snapshot that answered; None for a live model."""
    unavailable: tuple[str, ...]
    """The items at its end that are sold out or removed. Only `rank` lists such items."""
