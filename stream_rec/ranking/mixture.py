"""Mixes the reranker's scores with chances that it has not learnt: of a revisit, of an order, of a repeated purchase.

An item's chance is p + share e^score / Z, where p is its own. The result is given in the reranker's units, so an item
with no p keeps its score. Z sums e^score over the anchors, not over all candidates, so no filter changes a score.
"""

import math

import numpy as np

from stream_rec.kernels.bundle import Array
from stream_rec.kernels.jit import inline, routine
from stream_rec.signals.baskets import tally_companions
from stream_rec.signals.revisits import tally_revisits
from stream_rec.store import tally
from stream_rec.store.model import Model
from stream_rec.store.scratch import Scratch
from stream_rec.users.repurchases import tally_due

NEXT_CLICK, SIMILAR, BOUGHT_TOGETHER, BUY_AGAIN = range(4)
"""What a query scores by."""
_SHARE, _SHARE_BESIDE_ORDERS, _PRIOR_ORDERS, _NEGLIGIBLE = 0.3, 0.1, 1, 1e-12
"""A share of 0.3 stands for about all, as the anchors are only some of the likely items."""


@routine
def _tally_chances(m: Model, s: Scratch, scoring: int, user: int, history: Array, idle: int, recent: Array) -> None:
    chances, mixture = s.chances, s.chances.mixture
    if scoring == NEXT_CLICK:
        mixture.share = _SHARE * max(_SHARE, 1 - tally_revisits(m, s, user, history, idle, chances))
    elif scoring == BUY_AGAIN:
        tally_due(m, s, user, chances)
        mixture.share = _NEGLIGIBLE
    else:
        orders = tally_companions(m, s, user, recent, chances)
        # The reranker reads a cart as a sequence, so it is trusted less the longer that is.
        by_orders = (_SHARE_BESIDE_ORDERS + _PRIOR_ORDERS / (1 + orders)) / max(1, len(recent))
        mixture.share = by_orders + _SHARE * (scoring == SIMILAR)


@inline
def prepare(
    m: Model, s: Scratch, scoring: int, revisits: bool, user: int, history: Array, idle: int, recent: Array
) -> None:
    """Works out the query's chances, if it has any. Is due before any item is marked."""
    if s.chances.state.count:
        tally.clear(s.chances)
    if scoring != NEXT_CLICK or revisits:
        _tally_chances(m, s, scoring, user, history, idle, recent)


@routine
def _mix(s: Scratch) -> None:
    scores, mixture = s.rerank.scores, s.chances.mixture
    total = 0.0 if mixture.anchor_count else 1000.0
    for place in mixture.anchors[: mixture.anchor_count]:
        total += math.exp(np.float64(scores[place]))
    for place in range(s.query.state.count):
        chance = tally.sum_of(s.chances, s.query.candidates[place].row)
        if chance:
            scores[place] = math.log(math.exp(np.float64(scores[place])) + chance * total / mixture.share)


@inline
def mix(s: Scratch) -> None:
    if s.chances.state.count:
        _mix(s)
