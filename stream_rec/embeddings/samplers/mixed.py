"""Popularity, adaptive and uniform draws together. With one share at 1, this is that sampler alone.

Each part makes a fixed number of the m draws, so m q(j|c) = sum over parts of (its draws) q_part(j|c), whichever
part drew j. A popularity draw is the item of a random recent click, from a short or a long window of them.
"""

from typing import Any

from stream_rec.embeddings.batch import ADAPTIVE, POPULARITY, UNIFORM, MiniBatch, read_trends
from stream_rec.embeddings.samplers import adaptive
from stream_rec.embeddings.samplers.sampler import Sampler
from stream_rec.kernels.bundle import Record
from stream_rec.kernels.jit import inline, routine
from stream_rec.kernels.random import below
from stream_rec.kernels.simd import prefetch
from stream_rec.kernels.simd_math import f32
from stream_rec.signals.recent import SHORT_WINDOW, WINDOW, clicked_before
from stream_rec.store.effort import is_young
from stream_rec.store.model import Model


@inline
def _draw_popular(m: Model) -> Any:
    window = SHORT_WINDOW if below(m.random.state, 2) else WINDOW
    return clicked_before(m.recent, 1 + below(m.random.state, min(window, m.recent.state.count)))


@inline
def _popular_chance(m: Model, item: Record) -> Any:
    clicks = max(1, m.recent.state.count)
    short, long = f32(0.5) / f32(min(SHORT_WINDOW, clicks)), f32(0.5) / f32(min(WINDOW, clicks))
    return f32(item.in_short_window) * short + f32(item.in_long_window) * long


@inline
def _fill(m: Model, batch: MiniBatch, slot: int, item: int, kind: int) -> None:
    batch.items[slot], batch.kinds[slot] = item, kind
    prefetch(m.items.rows, item)


@routine
def draw_mixture(
    m: Model,
    batch: MiniBatch,
    negatives: int,
    contexts: int,
    popularity_share: float,
    adaptive_share: float,
    asked: int,
) -> None:
    """Draws the negatives for the first few `embedded` contexts, and gives m q for the first `asked` slots."""
    # However few the negatives, a uniform share gets one of them: it alone keeps q above zero for every item.
    most = negatives - (popularity_share + adaptive_share < 1)
    popular = min(most, int(negatives * popularity_share + 0.5))
    hard = min(most - popular, int(negatives * adaptive_share + 0.5))
    if m.recent.state.count == 0:
        popular = 0
    if hard and not adaptive.condition_on(m.adaptive, batch, contexts, hard):
        hard = 0
    # The uniform draws come first, because their rows take the longest to fetch.
    plain, context = negatives - popular - hard, 0
    for slot in range(plain):
        _fill(m, batch, slot, below(m.random.state, m.items.state.count), UNIFORM)
    for slot in range(plain, plain + popular):
        _fill(m, batch, slot, _draw_popular(m), POPULARITY)
    for slot in range(plain + popular, negatives):
        _fill(m, batch, slot, adaptive.draw(m, batch.embedded[context]), ADAPTIVE)
        context = context + 1 if context + 1 < contexts else 0

    floor = f32(plain) * (f32(1) / f32(m.items.state.count))
    for slot in range(asked):
        drawn = m.items.rows[batch.items[slot]]
        draws = floor + f32(popular) * _popular_chance(m, drawn)
        batch.draws[slot] = draws + adaptive.expected_draws(m.adaptive, batch, drawn) if hard else draws


@inline
def draw(m: Model, batch: MiniBatch) -> int:
    config = m.config.values
    negatives = config.young_negatives if is_young(m) else config.negatives
    draw_mixture(m, batch, negatives, config.batch, config.popularity_share, config.adaptive_share, negatives)
    return read_trends(m, batch, negatives)


MIXED = Sampler(
    "mixed",
    draw,
    adaptive.refresh,
    shares=lambda settings: (settings.popularity_share, settings.adaptive_share),
    components=(adaptive.FactorOrders,),
)
SAMPLERS = (
    MIXED,
    MIXED._replace(name="uniform", shares=lambda settings: (0, 0)),
    MIXED._replace(name="popularity", shares=lambda settings: (1, 0)),
    MIXED._replace(name="adaptive", shares=lambda settings: (0, 1)),
)
