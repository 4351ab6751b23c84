"""Splits a placement's users among its variants, and gives each answer its request id."""

from bisect import bisect_right
from itertools import accumulate
from typing import Any

from xxhash import xxh3_64_intdigest

from stream_rec.engine.queries import Queries
from stream_rec.errors import InputError
from stream_rec.events.columns import text_of
from stream_rec.events.missing import NO_IDS
from stream_rec.outcomes.request_ids import ALL_USERS, Label, new_request_id
from stream_rec.placements.placement import Placement
from stream_rec.ranking.answer import Answer
from stream_rec.settings.placements import PlacementSettings

_NO_IDS = frozenset(NO_IDS)


class Experiment:
    """A user's variant follows from the settings and their id alone. With under two variants, nothing is compared."""

    def __init__(self, name: str, settings: PlacementSettings) -> None:
        self.name, variants = name, settings.variants
        self.rules: dict[str | None, Placement | None] = {
            variant: None if each.holdout else Placement(name, each) for variant, each in variants.items()
        } or {None: Placement(name, settings)}
        """By variant; None for a holdout."""
        # In the order of their names, so that a change of shares moves few users, and a change of order none.
        shares = {variant: share for variant, share in sorted(settings.shares().items()) if share}
        self._variants, self._ends = list(shares), [round(end * ALL_USERS) for end in accumulate(shares.values())]
        self._default = settings.control_name()
        self._seed = xxh3_64_intdigest(f"{name}.{settings.experiment or ''}".encode())
        run = f"{xxh3_64_intdigest(repr((self._variants, self._ends, self._default)).encode(), self._seed) >> 32:08x}"
        self.labels = [
            Label(name, variant, run, end - start, variant == self._default)
            for variant, start, end in zip(self._variants, [0, *self._ends], self._ends, strict=False)
            if len(shares) > 1
        ] + [Label(name)]
        """Of each variant, and last of the answers that are outside the experiment."""
        self._texts = [label.text() for label in self.labels]

    def answer(self, queries: Queries, variant: str | None = None, **request: Any) -> Answer:
        """A preview of a `variant`, and the answer for a visitor with no id, are outside the experiment."""
        at, user = -1, request.get("user")
        if variant is not None and variant not in self.rules:
            known = ", ".join(filter(None, self.rules)) or "none"
            raise InputError(f"placement {self.name} has no variant {variant!r:.80}; it has {known}")
        if variant is None and len(self._variants) > 1 and user is not None and (text := text_of(user)) not in _NO_IDS:
            at = bisect_right(self._ends, xxh3_64_intdigest(text.encode(errors="replace"), self._seed) % ALL_USERS)
            variant = self._variants[at]
        variant = variant or self._default
        rules = self.rules[variant]
        answer = Answer.of_holdout() if rules is None else rules.answer(queries, **request)
        answer.request_id, answer.variant = new_request_id(self._texts[at]), variant
        return answer
