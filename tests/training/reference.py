"""The losses and the samplers' probabilities in plain numpy and float64, from their formulas.

Only values of losses are written here. Their gradients come from finite differences.
"""

import numpy as np

from stream_rec.embeddings.samplers import adaptive, geometric, kernel
from stream_rec.signals.recent import SHORT_WINDOW, WINDOW


def derivative(function, point, step=1e-5):
    nudges = step * np.eye(point.size).reshape(-1, *point.shape)
    slopes = [(function(point + nudge) - function(point - nudge)) / (2 * step) for nudge in nudges]
    return np.reshape(slopes, point.shape)


def softmax(clicked, others, draws, negatives):
    return -clicked + np.log(np.exp(clicked) + (np.exp(others) / draws).sum())


def bpr(clicked, others, draws, negatives):
    return np.logaddexp(0, others - clicked).sum() / negatives


def logistic(clicked, others, draws, negatives):
    return np.logaddexp(0, -clicked) + np.logaddexp(0, others).sum()


LOSSES = {"softmax": softmax, "full-softmax": softmax, "bpr": bpr, "logistic": logistic}


def _offsets(rig):
    return rig.before.biases + np.log(rig.size * rig.before.trends.astype(float))


def _trained_on(rig, products):
    return np.abs(products) if rig.m.config.values["absolute"] else products


def scores(rig, click):
    """s_j = <phi, V_j> + b_j + ln(n trend_j), for every item."""
    return _trained_on(rig, rig.before.vectors @ rig.before.phi(click)) + _offsets(rig)


def loss_of_products(rig, click, drawn, draws):
    """The click's weighted loss, as a function of <phi, V> for its own item and then for each drawn one."""
    settings, offsets = rig.model.settings, _offsets(rig)[[click.item, *drawn]]
    usable = ~np.isin(drawn, [click.item] if settings.repeats else [click.item, *click.context])

    def loss(products, nudged_biases=0):
        each = _trained_on(rig, products) + offsets + nudged_biases
        return click.weight * LOSSES[settings.loss](each[0], each[1:][usable], draws[usable], settings.negatives)

    return loss


def gradients(rig, click, drawn, draws):
    """The loss, dL/d<phi, V> and dL/db for the clicked item and then each drawn one, and dL/dphi."""
    vectors, loss = rig.before.vectors[[click.item, *drawn]], loss_of_products(rig, click, drawn, draws)
    products = vectors @ rig.before.phi(click)
    by_product = derivative(loss, products)
    by_bias = derivative(lambda nudges: loss(products, nudges), np.zeros_like(products))
    return loss(products), by_product, by_bias, by_product @ vectors


def popularity_q(rig):
    """Half from the short window of clicks, half from the long one."""
    rows = rig.rows(range(rig.stream.max() + 1))[rig.stream]
    windows = rows[-SHORT_WINDOW:], rows[-WINDOW:]
    return np.mean([np.bincount(window, minlength=rig.size) / len(window) for window in windows], axis=0)


def geometric_q(rig):
    ranks = np.argsort(np.argsort(-rig.before.trends, kind="stable"))
    mass = np.exp(-ranks / (geometric.LAMBDA_SHARE * rig.size))
    return mass / mass.sum()


def kernel_q(rig, click):
    mass = kernel.ALPHA * (rig.before.vectors @ rig.before.phi(click)) ** 2 + 1
    return mass / mass.sum()


def adaptive_q(rig, click):
    """sum_f p(f|c) p(rank of j in f), over the items of the long window."""
    weights, phi = rig.before, rig.before.phi(click)
    ranked = np.flatnonzero(popularity_q(rig))
    sigma = weights.vectors[ranked].std(axis=0)
    by_factor = np.abs(phi) * sigma / (np.abs(phi) @ sigma)
    offsets = (weights.biases + np.log(weights.trends))[ranked, None]
    keys = offsets + np.sign(phi) * adaptive.REACH * weights.vectors[ranked] / sigma
    ranks = np.argsort(np.argsort(-keys, axis=0), axis=0)
    by_rank = np.exp(-ranks / adaptive.LAMBDA) * (ranks < adaptive.RANKS)
    q = np.zeros(rig.size)
    q[ranked] = by_rank / by_rank.sum(axis=0) @ by_factor
    return q


def expected_draws(rig):
    """m q(j) for every item. The clicks of a batch share their negatives, and take turns at the adaptive draws."""
    settings, clicks = rig.model.settings, rig.clicks
    negatives = settings.negatives
    if settings.loss == "full-softmax":
        return np.ones(rig.size)
    if settings.sampler == "geometric":
        return negatives * geometric_q(rig)
    if settings.sampler == "kernel":
        return negatives * kernel_q(rig, clicks[0])
    if settings.sampler == "in-batch":
        return negatives * rig.before.trends.astype(float)
    pure = {"uniform": (0, 0), "popularity": (1, 0), "adaptive": (0, 1)}
    shares = pure.get(settings.sampler, (settings.popularity_share, settings.adaptive_share))
    popular, hard = (round(negatives * share) for share in shares)
    by_context = [adaptive_q(rig, click) for click in clicks]
    adaptive_draws = sum(by_context[turn % len(clicks)] for turn in range(hard))
    return popular * popularity_q(rig) + adaptive_draws + (negatives - popular - hard) / rig.size
