"""Popularity, adaptive and uniform draws together. With one share at 1, this is that sampler alone.

Each part makes a fixed number of the m draws, so m q(j|c) = sum over parts of (its draws) q_part(j|c), whichever
part drew j.
"""

from stream_rec.kernels.jit import inline, routine
from stream_rec.kernels.simd import prefetch
from stream_rec.kernels.simd_math import f32
from stream_rec.model.layout import NEGATIVE_KINDS
from stream_rec.model.samplers import adaptive, popularity, uniform
from stream_rec.model.tables import Tables

POPULARITY, ADAPTIVE, UNIFORM = (NEGATIVE_KINDS.index(kind) for kind in ("popularity", "adaptive", "uniform"))


@inline
def _fill(m: Tables, slot: int, item: int, kind: int) -> None:
    m.slot_items[slot], m.slot_kinds[slot] = item, kind
    prefetch(m.items, item)


@routine
def fill_slots(
    m: Tables, negatives: int, contexts: int, popularity_share: float, adaptive_share: float, asked: int
) -> None:
    """Draws the negatives for the first few `embedded` contexts, and gives m q for the first `asked` slots."""
    # However few the negatives, a uniform share gets one of them: it alone keeps q above zero for every item.
    most = negatives - (popularity_share + adaptive_share < 1)
    popular = min(most, int(negatives * popularity_share + 0.5))
    hard = min(most - popular, int(negatives * adaptive_share + 0.5))
    if m.core.counted == 0:
        popular = 0
    if hard and not adaptive.aim(m, contexts, hard):
        hard = 0
    # The uniform draws come first, because their rows take the longest to fetch.
    plain, turn = negatives - popular - hard, 0
    for slot in range(plain):
        _fill(m, slot, uniform.draw(m), UNIFORM)
    for slot in range(plain, plain + popular):
        _fill(m, slot, popularity.draw(m), POPULARITY)
    for slot in range(plain + popular, negatives):
        _fill(m, slot, adaptive.draw(m, m.embedded[turn]), ADAPTIVE)
        turn = turn + 1 if turn + 1 < contexts else 0

    floor = f32(plain) * uniform.chance(m)
    for slot in range(asked):
        drawn = m.items[m.slot_items[slot]]
        draws = floor + f32(popular) * popularity.chance(m, drawn)
        m.slot_draws[slot] = draws + adaptive.expected_draws(m, drawn) if hard else draws
