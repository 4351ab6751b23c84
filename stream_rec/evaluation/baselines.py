"""Cheap recommenders that are hard to beat, each tuned on the very log that it is scored on."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from stream_rec.evaluation.content import ItemTokens, add_likeness, item_tokens
from stream_rec.evaluation.log import Log, LoggedClicks, Numbers
from stream_rec.evaluation.questions import Questions
from stream_rec.evaluation.scores import Ranked, judge, score
from stream_rec.kernels.jit import kernel

Floats = NDArray[np.float64]
Setting = TypeVar("Setting")


class Covisit(NamedTuple):
    memory: int
    """Clicks of the whole log over which a count fades by e."""
    window: int
    """How many clicks apart, in one user's history, two items still count as visited together."""
    back: float
    """The weight of "b came before a" beside "b came after a"."""
    visits: int = 500
    """How many of an item's latest clicks are looked around. Few are enough to compare settings."""
    content: float = 0.0
    """The weight of the squared TF-IDF likeness to the last clicks, which is multiplied by ln(2 + recent clicks)."""


_HORIZONS = (1_000, 10_000, 100_000, 1_000_000)
_MEMORIES = (5_000, 30_000, 1_000_000, 30_000_000)
_WINDOWS = ((5, 1.0), (10, 0.0), (20, 0.5))
_CONTENT_WEIGHTS = (0.003, 0.02, 0.1)
_TUNING_QUESTIONS = 1250
_SPARE_TRENDING = 80
_MOST_SKIPPED = 1000
_FINAL_VISITS = 8000
_FADE_STEPS, _FADE_SPAN = 128, 30
_USER, _ITEM, _CLICK = range(3)


def baselines(log: Log, questions: Questions) -> dict[str, list[Ranked]]:
    sample = replace(questions, clicks=questions.clicks[:: max(1, len(questions.clicks) // _TUNING_QUESTIONS)])

    def best(settings: Sequence[Setting], ask: Callable[[Setting], list[Ranked]]) -> Setting:
        scores = [score(ask(setting), len(log.item_ids)) for setting in settings]
        return settings[int(np.argmax([each.hit_rate.value + each.mrr.value for each in scores]))]

    horizon = best(_HORIZONS, lambda horizon: trending(log, sample, horizon))
    catalogue = item_tokens(log)

    def ask(setting: Covisit) -> list[Ranked]:
        return covisit(log, sample, horizon, setting, catalogue)

    setting = best([Covisit(memory, 5, 0.5) for memory in _MEMORIES], ask)
    shapes = [Covisit(setting.memory, window, back) for window, back in _WINDOWS]
    settings = {"co-visit": best(shapes, ask)}
    if len(catalogue.tokens):
        settings["content"] = best([settings["co-visit"]._replace(content=each) for each in _CONTENT_WEIGHTS], ask)
    return {"trending": trending(log, questions, horizon)} | {
        name: covisit(log, questions, horizon, each._replace(visits=_FINAL_VISITS), catalogue)
        for name, each in settings.items()
    }


def trending(log: Log, questions: Questions, horizon: int) -> list[Ranked]:
    """The unseen items with the most clicks, each click fading by e over `horizon` later ones."""
    return _judged(log, questions, _trending(log.clicks, questions.clicks, questions.k, questions.repeats, horizon)[0])


def covisit(log: Log, questions: Questions, horizon: int, setting: Covisit, catalogue: ItemTokens) -> list[Ranked]:
    """What others clicked around the user's last few items, with a little of what is trending and what is alike."""
    asked, k, repeats = questions.clicks, questions.k, questions.repeats
    popular, shares = _trending(log.clicks, asked, k + _SPARE_TRENDING, repeats, horizon)
    return _judged(
        log, questions, _covisit(log.clicks, asked, k, repeats, setting, popular, shares, catalogue, horizon)
    )


def _judged(log: Log, questions: Questions, lists: Numbers) -> list[Ranked]:
    answers = log.clicks.items[questions.clicks].tolist()
    return [judge(listed[listed >= 0].tolist(), answer) for listed, answer in zip(lists, answers, strict=True)]


@kernel
def _history(clicks: LoggedClicks, click: int) -> NDArray[np.int32]:
    return clicks.trails[clicks.by_user.starts[clicks.users[click]] : clicks.places[click], _ITEM]


@kernel
def _trending(clicks: LoggedClicks, asked: Numbers, k: int, repeats: bool, horizon: int) -> tuple[Numbers, Floats]:
    """Each question's items, padded with -1, and their shares of recent clicks.

    Later clicks weigh more instead of earlier ones less, so only a clicked item can join the leaders.
    """
    lists, shares = np.full((len(asked), k), -1), np.zeros((len(asked), k))
    counts = np.zeros(len(clicks.by_item.starts) - 1)
    leading, seen_in = np.zeros(len(counts), np.bool_), np.full(len(counts), -1)
    leaders, size = np.empty(len(counts), np.int64), 0
    room = k + min(np.diff(clicks.by_user.starts).max(), _MOST_SKIPPED)
    weight, growth, total, floor, learnt = 1.0, np.exp(1 / horizon), 0.0, 0.0, 0
    for question, click in enumerate(asked):
        for item in clicks.items[learnt:click]:
            weight *= growth
            if weight > 1e100:
                counts /= weight
                weight, total, floor = 1.0, total / weight, floor / weight
            counts[item] += weight
            total += weight
            if counts[item] > floor and not leading[item]:
                leaders[size], leading[item], size = item, True, size + 1
        learnt = click
        leaders[:size] = leaders[:size][np.argsort(-counts[leaders[:size]], kind="mergesort")]
        if size > room:
            leading[leaders[room:size]] = False
            size, floor = room, counts[leaders[room - 1]]
        if not repeats:
            seen_in[_history(clicks, click)] = question
        unseen = leaders[:size][seen_in[leaders[:size]] != question][:k]
        lists[question, : len(unseen)], shares[question, : len(unseen)] = unseen, counts[unseen] / total
    return lists, shares


@kernel
def _covisit(
    clicks: LoggedClicks,
    asked: Numbers,
    k: int,
    repeats: bool,
    setting: Covisit,
    popular: Numbers,
    shares: Floats,
    catalogue: ItemTokens,
    horizon: int,
) -> Numbers:
    """Counts are gathered afresh for each question, so memory does not grow with the number of item pairs."""
    lists = np.full((len(asked), k), -1)
    fade = np.exp(-np.arange(_FADE_STEPS * _FADE_SPAN) / _FADE_STEPS)
    others = np.empty(2 * setting.window * setting.visits, np.int64)
    weights = np.empty(len(others))
    scores = np.zeros(len(catalogue.listed_at))
    likeness, counts, counted_at = np.zeros_like(scores), np.zeros_like(scores), np.zeros_like(scores)
    scored, alike = np.empty(len(scores), np.int64), np.empty(len(scores), np.int64)
    learnt = 0
    for question, click in enumerate(asked):
        size = _add(scores, scored, 0, popular[question], 0.1 * shares[question] + 1e-300)
        history = _history(clicks, click)
        for gap, earlier in enumerate(history[::-1][: setting.window]):
            found = _visited_with(clicks, fade, earlier, click, setting, others, weights)
            weights[:found] /= (weights[:found].sum() + 10) * (gap + 1)
            size = _add(scores, scored, size, others[:found], weights[:found])
        if setting.content:
            for at in range(learnt, click):
                item = clicks.items[at]
                counts[item], counted_at[item] = 1 + counts[item] * np.exp((counted_at[item] - at) / horizon), at
            items, learnt = alike[: add_likeness(catalogue, history, click, likeness, alike)], click
            recent = counts[items] * np.exp((counted_at[items] - click) / horizon)
            amounts = setting.content * likeness[items] ** 2 * np.log(2 + recent) * catalogue.noise[items]
            size, likeness[items] = _add(scores, scored, size, items, amounts + 1e-300), 0
        if not repeats:
            scores[history] = 0
        candidates = scored[:size]
        cut = np.partition(scores[candidates], size - k)[size - k] if size > k else 0.0
        best = candidates[scores[candidates] >= max(cut, 1e-300)]
        best = best[np.argsort(-scores[best])][:k]
        lists[question, : len(best)] = best
        scores[candidates] = 0
    return lists


@kernel
def _add(scores: Floats, scored: Numbers, size: int, items: Numbers, amounts: Floats) -> int:
    """Adds positive amounts to scores, and lists in `scored[:size]` each item that has one. Returns the new size."""
    for at, item in enumerate(items):
        if item >= 0:
            if scores[item] == 0:
                scored[size], size = item, size + 1
            scores[item] += amounts[at]
    return size


@kernel
def _visited_with(
    clicks: LoggedClicks, fade: Floats, item: int, now: int, setting: Covisit, others: Numbers, weights: Floats
) -> int:
    """Fills `others` and `weights` from the clicks around the item's latest visits before `now`; returns how many."""
    trails, visits = clicks.trails, clicks.by_item.clicks[clicks.by_item.starts[item] : clicks.by_item.starts[item + 1]]
    places = clicks.places[visits[: np.searchsorted(visits, now)][-setting.visits :]]
    users, whens = trails[places, _USER], trails[places, _CLICK]  # gathered first, so that the cache misses overlap
    found, steps_per_click = 0, _FADE_STEPS / setting.memory
    for direction, scale in ((1, 1.0), (-1, setting.back)):
        for visit in range(len(places) if scale else 0):
            for gap in range(1, setting.window + 1):
                near = places[visit] + direction * gap
                if not 0 <= near < len(trails) or trails[near, _USER] != users[visit] or trails[near, _CLICK] >= now:
                    break
                step = int((now - max(whens[visit], trails[near, _CLICK])) * steps_per_click)
                if step < len(fade):
                    others[found], weights[found] = trails[near, _ITEM], fade[step] * scale / gap
                    found += 1
    return found
