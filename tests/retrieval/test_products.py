"""The kernels that build an index, against plain numpy."""

import numpy as np
import pytest

from stream_rec.retrieval.kmeans import k_means
from stream_rec.retrieval.products import best_items, lengths_of, nearest_centres


def uneven_vectors(count, seed):
    """Their lengths differ widely, as items' do, so that a search passes most of them over."""
    chance = np.random.default_rng(seed)
    return (chance.normal(size=(count, 17)) * chance.lognormal(size=(count, 1))).astype(np.float32)


@pytest.mark.parametrize("queries", [1, 32, 70])
@pytest.mark.parametrize("items", [1, 63, 65, 3001])
def test_the_best_items_are_those_of_a_full_sort(items, queries):
    vectors, asked = uneven_vectors(items, 0), uneven_vectors(queries, 1)
    scores, places = best_items(vectors, lengths_of(vectors[:, :-1]), asked)
    exact = asked.astype(float) @ vectors.T
    np.testing.assert_array_equal(places, np.argsort(-exact, axis=1)[:, :64])
    np.testing.assert_allclose(scores, np.take_along_axis(exact, places, axis=1), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("count", [1, 32, 70])
@pytest.mark.parametrize("members", [1, 4, 503])
def test_each_member_goes_to_its_nearest_centre_and_is_summed_there(members, count):
    vectors, centres, chosen = uneven_vectors(1100, 0), uneven_vectors(count, 1), 2 * np.arange(members)[::-1] + 1
    cells, sums = nearest_centres(vectors, chosen, centres)
    np.testing.assert_array_equal(cells, np.linalg.norm(vectors[chosen, None] - centres, axis=2).argmin(axis=1))
    np.testing.assert_allclose(sums, np.eye(count)[cells].T @ vectors[chosen], atol=1e-3)


@pytest.mark.parametrize("count", [40, 600])
def test_k_means_comes_close_to_many_rounds_of_all_against_all(count):
    vectors = np.random.default_rng(0).normal(size=(16 * count, 5)).astype(np.float32)
    members, centres = np.arange(len(vectors)), vectors[:count]
    for _ in range(20):
        nearest, sums = nearest_centres(vectors, members, centres)
        centres = sums / np.bincount(nearest).astype(np.float32)[:, None]
    means, cells = k_means(vectors, members, count)
    assert len(means) == len(set(cells.tolist())) == pytest.approx(count, rel=0.05)
    assert np.sum((vectors - means[cells]) ** 2) < 1.1 * np.sum((vectors - centres[nearest]) ** 2)
