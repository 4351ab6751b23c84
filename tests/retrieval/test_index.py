import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import faiss
import numpy as np
import psutil
import pytest

from stream_rec.errors import StreamRecError
from stream_rec.retrieval.index import EXACT_UP_TO, ItemIndex
from stream_rec.simulator import Shop
from tests.support.library import fast_model


@pytest.fixture(scope="module")
def trained():
    """An index of really trained vectors, and the queries of users that it was not tuned on."""
    shop, model = Shop(users=10_000, items=20_000), fast_model()
    model.apply(shop.clicks(300_000))
    vectors, rows, queries = model.export().index_inputs()
    later = shop.clicks(3000)
    model.apply(later)
    others = np.stack([model.user_vector(user) for user in later.users.unique().to_pylist()])
    return ItemIndex.build(vectors, rows, queries), vectors, rows, others


def random_vectors(count, seed=0):
    return np.random.default_rng(seed).normal(size=(count, 17)).astype(np.float32)


def saved(index, folder):
    with (path := folder / "items.faiss").open("wb") as file:
        index.save(file.write)
    return path


def recall(found, vectors, rows, queries, skipped=0):
    best = rows[np.argsort(-(queries @ vectors.T), axis=1)[:, skipped : skipped + 20]]
    return np.mean([np.isin(wanted, listed) for wanted, listed in zip(best, found, strict=True)])


@pytest.mark.parametrize("popularity", [1.0, 0.5, 0.0])
def test_recall_holds_for_other_users_at_any_long_tail_setting(trained, popularity):
    index, vectors, rows, queries = trained
    queries = np.column_stack([queries[:, :-1], np.full(len(queries), popularity, np.float32)])
    assert not index.exact and index.recall >= 0.95
    assert recall(index.search(queries, 20), vectors, rows, queries) >= 0.95


def test_a_deep_search_still_finds_most_of_what_follows_180_seen_items(trained):
    index, vectors, rows, queries = trained
    assert recall(index.search(queries, 200), vectors, rows, queries, skipped=180) >= 0.85


def test_a_stranger_gets_exactly_the_most_popular_items(trained):
    index, vectors, rows, _ = trained
    stranger = np.eye(1, vectors.shape[1], vectors.shape[1] - 1, dtype=np.float32)
    assert recall(index.search(stranger, 20), vectors, rows, stranger) == 1


def test_a_search_scores_a_small_share_of_the_catalogue(trained):
    index, vectors, _, queries = trained
    faiss.cvar.indexIVF_stats.reset()
    index.search(queries, 20)
    assert 0 < faiss.cvar.indexIVF_stats.ndis / len(queries) < len(vectors) / 10


def test_plain_faiss_reads_the_file_already_tuned(trained, tmp_path):
    index, vectors, rows, queries = trained
    found = faiss.read_index(str(saved(index, tmp_path))).search(queries, 20)[1]
    assert recall(found, vectors, rows, queries) >= 0.95


def test_threads_get_the_same_answers_from_a_mapped_file_that_was_deleted(trained, tmp_path):
    index, _, _, queries = trained
    path = saved(index, tmp_path)
    opened = ItemIndex.open(path, index.recall, index.half_tail_probes, index.tail_probes)
    assert str(path) in [mapping.path for mapping in psutil.Process().memory_maps()]
    path.unlink()
    assert (opened.recall, opened.exact) == (index.recall, False)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda query: opened.search(query[None], 50), queries))
    np.testing.assert_array_equal(found, [index.search(query[None], 50) for query in queries])


def test_a_small_catalogue_is_searched_exactly_and_gives_its_own_rows(tmp_path):
    vectors, rows, queries = random_vectors(EXACT_UP_TO), np.arange(EXACT_UP_TO) * 3, random_vectors(30, 1)
    index = ItemIndex.open(saved(ItemIndex.build(vectors, rows, queries), tmp_path))
    assert index.exact and index.recall == 1
    assert recall(index.search(queries, 20), vectors, rows, queries) == 1


@pytest.mark.parametrize("queries", [0, 5])
@pytest.mark.parametrize("size", [0, 1, 19, 129, 150, 2000])
def test_an_approximate_index_of_any_size_gives_every_item_and_then_pads(size, queries):
    index = ItemIndex.build(random_vectors(size), np.arange(size), random_vectors(queries, 1), "approximate")
    (found,) = index.search(random_vectors(1, 2), size + 2).tolist()
    assert sorted(found[:size]) == list(range(size))
    assert found[size:] == [-1, -1]


def test_a_catalogue_of_identical_items_can_be_indexed():
    vectors = np.zeros((6000, 17), np.float32)
    index = ItemIndex.build(vectors, np.arange(6000), random_vectors(10))
    assert len(set(index.search(random_vectors(1), 300)[0].tolist()) - {-1}) == 300


@pytest.mark.parametrize(("mode", "bad"), [("exact", np.nan), ("approximate", np.inf), ("approximate", 3e38)])
def test_a_model_with_a_number_out_of_range_gets_no_index(mode, bad):
    vectors = random_vectors(500)
    vectors[7] = bad
    with pytest.raises(StreamRecError, match="no index was built"):
        ItemIndex.build(vectors, np.arange(500), random_vectors(20, 1), mode)


def test_building_again_gives_the_same_bytes_and_leaves_the_inputs_alone(tmp_path):
    inputs = random_vectors(20_000), np.arange(20_000), random_vectors(100, 1)
    first, second = (saved(ItemIndex.build(*inputs), tmp_path).read_bytes() for _ in range(2))
    assert first == second
    np.testing.assert_array_equal(inputs[0], random_vectors(20_000))


def test_a_trainer_starts_without_importing_faiss():
    program = "import sys, stream_rec.runtime.sidecar; print('faiss' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"


def test_a_truncated_file_is_refused(trained, tmp_path):
    path = saved(trained[0], tmp_path)
    path.write_bytes(path.read_bytes()[:100_000])
    with pytest.raises(StreamRecError, match="damaged"):
        ItemIndex.open(path)
