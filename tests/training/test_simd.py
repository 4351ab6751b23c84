"""The vector arithmetic that the kernels are written in, against numpy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from stream_rec.kernels import simd_math
from stream_rec.kernels.jit import lean_kernel
from stream_rec.kernels.simd import load, load_at, store

RANDOM = np.random.default_rng(0)


@lean_kernel
def _apply(x, exp, log, sigmoid, softplus):
    for at in range(0, len(x), 16):
        lanes = load_at(x, at, 16)
        store(exp, simd_math.exp(lanes), at)
        store(log, simd_math.log(lanes), at)
        store(sigmoid, simd_math.sigmoid(lanes), at)
        store(softplus, simd_math.softplus(lanes), at)


def functions_of(x):
    results = np.empty((4, len(x)), np.float32)
    _apply(x, *results)
    return dict(zip(("exp", "log", "sigmoid", "softplus"), results, strict=True))


def test_exp_sigmoid_and_softplus_are_numpys_within_the_clamp():
    x = np.linspace(-60, 60, 160_000, dtype=np.float32)
    found, x = functions_of(x), x.astype(float)
    assert_allclose(found["exp"], np.exp(x), rtol=8e-6)
    assert_allclose(found["sigmoid"], 1 / (1 + np.exp(-x)), rtol=8e-6)
    assert_allclose(found["softplus"], np.logaddexp(0, x), rtol=2e-7, atol=8e-6)


def test_exp_past_the_clamp_stays_finite_and_positive():
    x = np.resize(np.float32([-np.inf, -1e30, -61, 61, 1e30, np.inf]), 16)
    assert_allclose(functions_of(x)["exp"], np.exp(60 * np.sign(x)), rtol=8e-6)


def test_log_is_numpys_over_all_normal_numbers():
    x = np.geomspace(2e-38, 3e38, 160_000).astype(np.float32)
    assert_allclose(functions_of(x)["log"], np.log(x.astype(float)), rtol=2e-7, atol=4e-6)


@lean_kernel
def _reduce(rows):
    for row in rows:
        x, y = load(row.x), load(row.y)
        store(row.running, simd_math.running_total(x))
        store(row.folded, simd_math.fold(x))
        store(row.pairs, simd_math.pair_totals(x, y))
        store(row.chosen, simd_math.where(x < y, simd_math.magnitude(x), simd_math.root(y * y + 1)))
        row.total, row.dot = simd_math.total(x), simd_math.dot(x, y)
        row.highest, row.lowest = simd_math.highest(x), simd_math.lowest(x)
        row.large, row.first_large = simd_math.count_true(x > 2), simd_math.first_true(x > 2)


@pytest.mark.parametrize("width", [16, 48, 64, 128])
def test_reductions_are_numpys(width):
    vectors = [(name, "f4", width) for name in ("x", "y", "running", "pairs", "chosen")]
    scalars = [(name, "f4") for name in ("total", "dot", "highest", "lowest", "large", "first_large")]
    rows = np.zeros(300, [*vectors, ("folded", "f4", 16), *scalars])
    rows["x"], rows["y"] = RANDOM.normal(size=(2, len(rows), width))
    _reduce(rows)
    x, y = rows["x"].astype(float), rows["y"].astype(float)
    expected = {
        "running": x.cumsum(axis=1),
        "folded": x.reshape(len(rows), -1, 16).sum(axis=1),
        "pairs": np.hstack([x, y]).reshape(len(rows), width, 2).sum(axis=2),
        "chosen": np.where(x < y, np.abs(x), np.sqrt(y * y + 1)),
        "total": x.sum(axis=1),
        "dot": (x * y).sum(axis=1),
        "highest": x.max(axis=1),
        "lowest": x.min(axis=1),
    }
    for name, values in expected.items():
        assert_allclose(rows[name], values, atol=2e-5, err_msg=name)
    assert_array_equal(rows["large"], (x > 2).sum(axis=1))
    assert_array_equal(rows["first_large"], np.where((x > 2).any(axis=1), (x > 2).argmax(axis=1), width))
