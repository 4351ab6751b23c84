"""Replays a log through the model, which answers each question before it learns that click."""

from collections import defaultdict
from collections.abc import Callable

import numpy as np

from stream_rec.engine.recommender import Recommender
from stream_rec.errors import InputError
from stream_rec.evaluation.log import Log, Numbers
from stream_rec.evaluation.questions import Questions
from stream_rec.evaluation.scores import Ranked, judge
from stream_rec.events import NO_TIME
from stream_rec.settings.model import ModelSettings

TRAINER, FOLLOWER, FROZEN = "", "snapshots + live histories", "snapshots alone"


def replay(
    log: Log,
    questions: Questions,
    settings: ModelSettings,
    snapshot_every: float | None,
    advance: Callable[[int], object],
) -> dict[str, list[Ranked]]:
    """The trainer's outcomes and, given seconds between snapshots, those of two readers of the snapshots.

    One reader follows the source for histories as `stream-rec serve` can; the other has only the snapshot.
    `advance` is told how many more clicks have been learnt.
    """
    models = {TRAINER: Recommender(**settings.model_dump())}
    asked = set(questions.clicks.tolist())
    snapshots = set(_snapshot_clicks(log, questions, snapshot_every).tolist()) if snapshot_every else set()
    outcomes: dict[str, list[Ranked]] = defaultdict(list)
    learnt = 0
    for click in sorted(asked | snapshots):
        if click in snapshots:
            models.pop(FOLLOWER, None)
        for batch in log.between(learnt, click):
            for name in models.keys() - {FROZEN}:
                models[name].apply(batch)
            advance(len(batch))
        learnt = click
        if click in snapshots:
            for name in (FOLLOWER, FROZEN):
                models[name] = Recommender.restore(models[TRAINER].export(), train=False)
        if click in asked:
            for name, model in models.items():
                outcomes[name].append(ask(model, log, click, questions.k))
    return {name: outcomes[name] for name in (TRAINER, FOLLOWER, FROZEN) if name in outcomes}


def ask(model: Recommender, log: Log, click: int, k: int) -> Ranked:
    user, item = log.user_ids[log.clicks.users[click]].as_py(), log.item_ids[log.clicks.items[click]].as_py()
    return judge([found.item for found in model.recommend(user, k)], item)


def _snapshot_clicks(log: Log, questions: Questions, seconds: float) -> Numbers:
    """For each question, the click before which the latest snapshot was taken, by the log's own times."""
    if (log.times == NO_TIME).all():
        raise InputError("--snapshot-every needs the events' times, and this source has none")
    periods = np.floor(np.maximum.accumulate(log.times) / (seconds * 1000))
    return np.searchsorted(periods, periods[questions.clicks])
