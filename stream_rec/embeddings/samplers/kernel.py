"""Blanc and Rendle's quadratic kernel: q(j|c) proportional to alpha <phi, V_j>^2 + 1, in O(d^2 log n) a draw.

A node of a binary tree holds the Gramian G of the items below it, whose mass is alpha phi' G phi + their number.
A leaf holds LEAF items. The tree and its copy of the vectors are as of the last refresh, so q is exact.
The paper also scores by |<phi, V_j>|. We do not: opposite items would score alike, and the correction by q suffices.
"""

from typing import Any

import numpy as np

from stream_rec.embeddings import encoder
from stream_rec.embeddings.batch import OTHER, MiniBatch, read_trends
from stream_rec.embeddings.samplers import mixed
from stream_rec.embeddings.samplers.sampler import Sampler
from stream_rec.kernels.bundle import Array
from stream_rec.kernels.jit import inline, routine
from stream_rec.kernels.random import fraction
from stream_rec.kernels.simd import Lanes, load
from stream_rec.kernels.simd_math import dot
from stream_rec.store.component import VECTOR, Component, whole
from stream_rec.store.model import Model

ALPHA = 100.0
LEAF = 64


class GramianTree(Component):
    name = "kernel"
    tree: Array = whole({"vector": VECTOR}, training_only=True)
    vectors: Array = whole({"copy": VECTOR}, training_only=True)


@inline
def times_matrix(m: Model, rows: Array, first: int, vector: Array) -> Lanes:
    """Multiplies the symmetric matrix that starts at `rows[first]` by `vector`."""
    product = encoder.zeros(m)
    for factor in range(len(vector)):
        product += vector[factor] * load(rows[first + factor].vector)
    return product


@routine
def _mass(m: Model, batch: MiniBatch, node: int, first_item: int, span: int) -> Any:
    phi = batch.embedded[0].vector
    members = max(0, min(span, len(m.kernel.vectors) - first_item))
    return ALPHA * max(0.0, dot(times_matrix(m, m.kernel.tree, node * len(phi), phi), load(phi))) + members


@routine
def draw(m: Model, batch: MiniBatch) -> int:
    if not len(m.kernel.vectors):
        return mixed.draw(m, batch)
    phi, negatives = batch.embedded[0].vector, m.config.values.negatives
    capacity = len(m.kernel.tree) // len(phi) // 2 * LEAF
    all_mass = _mass(m, batch, 1, 0, capacity)
    for slot in range(negatives):
        node, first, span, left_over, mass = 1, 0, capacity, fraction(m.random.state) * all_mass, 1.0
        while span > LEAF:
            node, span = 2 * node, span // 2
            mass = _mass(m, batch, node, first, span)
            if left_over >= mass and first + span < len(m.kernel.vectors):
                node, first, left_over = node + 1, first + span, left_over - mass
        for item in range(first, min(first + LEAF, len(m.kernel.vectors))):
            mass = ALPHA * dot(load(phi), load(m.kernel.vectors[item].copy)) ** 2 + 1
            batch.items[slot], left_over = item, left_over - mass
            if left_over < 0:
                break
        batch.draws[slot], batch.kinds[slot] = negatives * mass / all_mass, OTHER
    return read_trends(m, batch, negatives)


def refresh(m: Model) -> None:
    vectors = m.items.rows["vector"][: len(m.items)].copy()
    items, dim = vectors.shape
    leaves = 1 << ((max(1, items) - 1) // LEAF).bit_length()
    blocks = np.pad(vectors, ((0, leaves * LEAF - items), (0, 0))).reshape(leaves, LEAF, dim)
    tree = np.zeros((2 * leaves, dim, dim), np.float32)
    tree[leaves:] = blocks.transpose(0, 2, 1) @ blocks
    for node in range(leaves - 1, 0, -1):
        tree[node] = tree[2 * node] + tree[2 * node + 1]
    m.kernel.tree = tree.reshape(-1).view(m.kernel.tree.dtype)
    m.kernel.vectors = vectors.reshape(-1).view(m.kernel.vectors.dtype)


SAMPLER = Sampler("kernel", draw, refresh, lambda settings: 1, costly=True, components=(GramianTree,))
