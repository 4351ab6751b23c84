"""The register of samplers. One fills `slot_items` with its draws, and `slot_draws` with m q(j|c) for each."""

from collections.abc import Callable

from stream_rec.kernels.jit import inline
from stream_rec.model.layout import NEGATIVE_KINDS
from stream_rec.model.samplers import adaptive, geometric, in_batch, kernel, mixed
from stream_rec.model.tables import Tables
from stream_rec.settings.model import ModelSettings

MIXED, GEOMETRIC, IN_BATCH, KERNEL = range(4)
OTHER = NEGATIVE_KINDS.index("other")

CODES = {"geometric": GEOMETRIC, "in-batch": IN_BATCH, "kernel": KERNEL}
"""All others are mixtures."""
SORTS: dict[int, Callable[[Tables], None]] = {GEOMETRIC: geometric.sort, KERNEL: kernel.sort}


def shares(settings: ModelSettings) -> tuple[float, float]:
    """Of the popularity and the adaptive draws. The rest are uniform."""
    if settings.sampler == "mixed":
        return settings.popularity_share, settings.adaptive_share
    return float(settings.sampler == "popularity"), float(settings.sampler == "adaptive")


def sort(m: Tables) -> None:
    """Renews the tables that the sampler draws from."""
    if m.rules["adaptive_share"]:
        adaptive.sort(m)
    if own_sort := SORTS.get(int(m.rules["sampler"])):
        own_sort(m)


@inline
def fill_slots(m: Tables) -> int:
    """Gives the number of slots filled."""
    rules = m.rules
    negatives: int = rules.negatives
    if rules.sampler == IN_BATCH:
        in_batch.fill_slots(m, negatives)
        negatives += 1
    elif rules.sampler == GEOMETRIC and len(m.popularity_order):
        geometric.fill_slots(m, negatives)
    elif rules.sampler == KERNEL and len(m.kernel_vectors):
        kernel.fill_slots(m, negatives)
    else:
        mixed.fill_slots(m, negatives, rules.batch, rules.popularity_share, rules.adaptive_share, negatives)
        return negatives
    for slot in range(negatives):
        m.slot_kinds[slot] = OTHER
    return negatives
