"""Bases and changes, on arrays that no model made."""

import itertools
import os
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest

from stream_rec.snapshot.arrays import MAX_CHANGES, ArrayWriter, load_array
from stream_rec.snapshot.folder import Folder
from stream_rec.snapshot.manifest import new_name

MIB = 1 << 20
PADDED = np.dtype({"names": ["a", "b"], "formats": ["u2", ("f4", 5)], "offsets": [0, 4], "itemsize": 28})
ITEM = np.dtype([("vector", "f4", 64), ("clicks", "f4", 12), ("bias", "f4"), ("sum", "f4"), ("rest", "u1", 8)])


@pytest.fixture
def save(tmp_path):
    """Saves the next version of an array, checks that both kinds of reader get its bytes, and gives its files."""
    folder, numbers, manifests = Folder(tmp_path), itertools.count(1), [None]

    def save(array, check=True):
        name = new_name(next(numbers))
        with folder.new_snapshot(name) as path:
            stored, files = ArrayWriter(folder, name, path, manifests[-1]).write("a.b", array, True)
        manifests.append(SimpleNamespace(name=name, arrays={"a.b": stored}, files=files))
        assert sorted(os.listdir(tmp_path / "snapshots" / name)) == sorted(files)
        for mapped in (False, True) if check else ():
            found = load_array(folder, manifests[-1], "a.b", mapped, None)
            assert (found.dtype, found.shape, found.flags.writeable) == (array.dtype, array.shape, True)
            assert np.array_equal(bytes_of(found), bytes_of(array))
            bytes_of(found)[-100:] = 1  # must reach no file
        return [entry.size for entry in files.values()]

    return save


def bytes_of(array):
    return array.reshape(-1).view(np.uint8)


def noise(length, dtype):
    return np.random.default_rng(length).integers(0, 256, length * np.dtype(dtype).itemsize, np.uint8).view(dtype)


@pytest.mark.parametrize("dtype", ["u1", "f4", "V3", PADDED, ITEM], ids=str)
def test_every_byte_comes_back_as_an_array_changes_grows_and_shrinks_across_windows(save, dtype):
    random, size = np.random.default_rng(0), np.dtype(dtype).itemsize
    memory, chains = noise(10 * MIB // size, dtype), []
    for mib in (7.9, 8.1, 8.1, 3.99, 4.3, 8, 8.01):
        array = memory[: int(mib * MIB) // size | 1]
        bytes_of(memory)[random.integers(0, memory.nbytes, 2000)] += 1
        bytes_of(array)[4 * MIB - 30 : 4 * MIB + 30] += 1
        bytes_of(array)[[0, -1]] += 1
        chains.append(len(save(array)))
    assert chains == [1, 2, 3, 4, 5, 6, 7]


def test_rows_that_were_dropped_come_back_as_zeros(save):
    array = noise(100_000, "u8")
    save(array), save(array[:90_000])
    array[90_000:] = 0
    assert len(save(array)) == 2


def test_a_single_record_and_an_empty_array_come_back(save):
    record = noise(1, [("weights", "f4", 5001), ("count", "u1")]).reshape(())
    save(record)
    record["count"] += 1
    assert len(save(record)) == 2
    assert len(save(np.zeros(0, PADDED))) == 1


def test_only_the_columns_that_changed_are_written_and_nothing_for_no_change(save):
    items = np.zeros(30_000, ITEM)
    assert save(items) == save(items)
    items["bias"][::3] = 1
    assert save(items)[-1] < 10_000 * 17
    items["vector"][::3] = 1
    assert save(items)[-1] < 10_000 * (256 + 9)


def test_weights_that_moved_a_little_take_under_two_thirds_of_their_bytes(save):
    random = np.random.default_rng(0)
    weights = random.normal(0, 0.1, (30_000, 64)).astype("f4")
    save(weights.reshape(-1))
    weights[::3] += random.normal(0, 1e-4, (10_000, 64))
    assert save(weights.reshape(-1))[-1] < weights[::3].nbytes * 2 / 3


def test_other_columns_or_a_change_of_most_rows_make_a_new_base(save):
    save(np.zeros(9000, [("a", "f4"), ("b", "f4")]))
    array = np.zeros(9000, [("b", "f4"), ("a", "f4")])
    assert len(save(array)) == 1
    array["a"][:7000] = 1
    assert len(save(array)) == 1


@pytest.mark.parametrize(("changed", "longest"), [(1, 1 + MAX_CHANGES), (3000, 7)])
def test_a_chain_is_bounded_in_files_and_in_bytes(save, changed, longest):
    array, chains = np.zeros(10_000, "u8"), []
    for _ in range(longest + 2):
        array[:changed] += 1
        chains.append(len(save(array)))
    assert chains == [*range(1, longest + 1), 1, 2]


def test_finding_changes_takes_no_copy_of_the_array(save):
    array = np.zeros(128 * MIB // 8, "u8")
    save(array, check=False)
    array[::50] = 1
    save(array, check=False)
    array[::70] = 2
    tracemalloc.start()
    try:
        assert len(save(array, check=False)) == 3
        assert tracemalloc.get_traced_memory()[1] < 16 * MIB
    finally:
        tracemalloc.stop()
