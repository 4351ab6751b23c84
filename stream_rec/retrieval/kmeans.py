"""k-means of some rows of a matrix, which are never copied. The same input gives the same clusters."""

import numpy as np

from stream_rec.retrieval.products import Numbers, Vectors, nearest_centres

ROUNDS = 6
SAMPLES_A_CENTRE = 32
_MOST_AT_ONCE, _GROUPS = 512, 64
"""More centres than this are first placed group by group, so that only the last round compares all with all."""


def k_means(vectors: Vectors, members: Numbers, count: int) -> tuple[Vectors, Numbers]:
    """The means of about `count` clusters of `vectors[members]`, none of them empty, and each member's cluster."""
    if count <= _MOST_AT_ONCE:
        return _round(vectors, members, _place_centres(vectors, members, count))
    group_of = k_means(vectors, members, _GROUPS)[1]
    groups = [members[group_of == group] for group in range(group_of.max() + 1)]
    centres = [_place_centres(vectors, group, max(1, round(count * len(group) / len(members)))) for group in groups]
    return _round(vectors, members, np.concatenate(centres))


def _place_centres(vectors: Vectors, members: Numbers, count: int) -> Vectors:
    sample = np.random.default_rng(0).choice(members, min(len(members), count * SAMPLES_A_CENTRE), replace=False)
    centres: Vectors = vectors[sample[:count]]
    for _ in range(ROUNDS):
        centres = _round(vectors, sample, centres)[0]
    return centres


def _round(vectors: Vectors, members: Numbers, centres: Vectors) -> tuple[Vectors, Numbers]:
    """Moves each centre to the mean of the members that it is nearest to, and drops those that have none."""
    nearest, sums = nearest_centres(vectors, members, centres)
    sizes = np.bincount(nearest, minlength=len(centres)).astype(np.float32)
    kept = sizes > 0
    return sums[kept] / sizes[kept, None], (np.cumsum(kept) - 1)[nearest]
