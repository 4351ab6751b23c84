"""Blanc and Rendle's quadratic kernel: q(j|c) proportional to alpha <phi, V_j>^2 + 1, in O(d^2 log n) a draw.

A node of a binary tree holds the Gramian G of the items below it, whose mass is alpha phi' G phi + their number.
A leaf holds LEAF items. The tree and its copy of the vectors are as of the last sort, so q is exact.
"""

from typing import Any

import numpy as np

from stream_rec.kernels.jit import inline, routine
from stream_rec.kernels.simd import Lanes, load
from stream_rec.kernels.simd_math import dot, zeros_like
from stream_rec.model.chance import fraction
from stream_rec.model.tables import Array, Tables

ALPHA = 100.0
LEAF = 64


@inline
def times_matrix(m: Tables, rows: Array, first: int, vector: Array) -> Lanes:
    """The symmetric matrix that starts at `rows[first]`, times `vector`."""
    product = zeros_like(load(m.work.context))
    for factor in range(len(vector)):
        product += vector[factor] * load(rows[first + factor].vector)
    return product


@routine
def _mass(m: Tables, node: int, first_item: int, span: int) -> Any:
    phi = m.embedded[0].vector
    members = max(0, min(span, len(m.kernel_vectors) - first_item))
    return ALPHA * max(0.0, dot(times_matrix(m, m.kernel_tree, node * len(phi), phi), load(phi))) + members


@routine
def fill_slots(m: Tables, negatives: int) -> None:
    phi = m.embedded[0].vector
    capacity = len(m.kernel_tree) // len(phi) // 2 * LEAF
    whole = _mass(m, 1, 0, capacity)
    for slot in range(negatives):
        node, first, span, left_over, mass = 1, 0, capacity, fraction(m.core) * whole, 1.0
        while span > LEAF:
            node, span = 2 * node, span // 2
            mass = _mass(m, node, first, span)
            if left_over >= mass and first + span < len(m.kernel_vectors):
                node, first, left_over = node + 1, first + span, left_over - mass
        for item in range(first, min(first + LEAF, len(m.kernel_vectors))):
            mass = ALPHA * dot(load(phi), load(m.kernel_vectors[item].vector)) ** 2 + 1
            m.slot_items[slot], left_over = item, left_over - mass
            if left_over < 0:
                break
        m.slot_draws[slot] = negatives * mass / whole


def sort(m: Tables) -> None:
    vectors = m.items["vector"][: m.core["items"]].copy()
    items, dim = vectors.shape
    leaves = 1 << ((max(1, items) - 1) // LEAF).bit_length()
    blocks = np.pad(vectors, ((0, leaves * LEAF - items), (0, 0))).reshape(leaves, LEAF, dim)
    tree = np.zeros((2 * leaves, dim, dim), np.float32)
    tree[leaves:] = blocks.transpose(0, 2, 1) @ blocks
    for node in range(leaves - 1, 0, -1):
        tree[node] = tree[2 * node] + tree[2 * node + 1]
    m.kernel_tree, m.kernel_vectors = (array.reshape(-1).view(m.contexts.dtype) for array in (tree, vectors))
