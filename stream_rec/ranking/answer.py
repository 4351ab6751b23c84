"""What a query gives back."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import msgspec

from stream_rec.outcomes.request_ids import DIRECT, new_request_id
from stream_rec.ranking import cursor as cursors

_DIRECT = DIRECT.text()


class Recommendation(msgspec.Struct, frozen=True, gc=False):
    """Unpacks and indexes like a pair. It is no tuple because the garbage collector would visit each one."""

    item: str
    score: float
    """Higher is better. Comparable only within one answer."""

    def __iter__(self) -> Iterator[Any]:
        return iter((self.item, self.score))

    def __getitem__(self, at: int) -> Any:
        return (self.item, self.score)[at]


class Reason(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """One fact that put an item on a list."""

    kind: str
    text: str
    item: str | None = None
    """The click, or the item asked about, that it goes back to."""
    rule: str | None = None
    """The expression of a boost or promotion."""

    def __str__(self) -> str:
        return self.text


class Answer(list[Recommendation]):
    """Recommendations, best first."""

    __slots__ = ("__dict__", "_earlier", "personal", "snapshot", "unavailable")

    personal: bool
    """False if no click of the user was known, so that this is what is trending."""
    snapshot: str | None
    """The name of the snapshot that answered; None for a live model."""
    unavailable: tuple[str, ...]
    """The items at its end that are sold out or removed. Only `rank` lists such items."""
    hints: tuple[str, ...] = ()
    """What may be wrong with the query, such as a category that no item is in."""
    _earlier: bytes | None
    """The hashes of the items on earlier pages; None if no page follows."""
    fields: list[dict[str, Any]] | None = None
    """Each item's attributes, if `fields` asked for some."""
    reasons: list[list[Reason]] | None = None
    """Why each item is there, if `explain` asked."""
    variant: str | None = None
    """The variant of a placement that answered."""
    holdout = False
    """True if the site is to show its own list, and log that with this `request_id`."""

    @property
    def cursor(self) -> str | None:
        """Asks for the next page. None if there is none."""
        return None if self._earlier is None else cursors.encode(self._earlier, [each.item for each in self])

    @cached_property
    def request_id(self) -> str:
        """Is to be sent back with the list that was shown, and with clicks on it."""
        return new_request_id(_DIRECT)

    @classmethod
    def of_holdout(cls) -> "Answer":
        answer = cls()
        answer.personal, answer.snapshot, answer.unavailable, answer.holdout = False, None, (), True
        answer._earlier = None
        return answer
