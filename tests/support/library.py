"""Events for a `Recommender`, and ways to compare what it holds."""

import random
import tempfile
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from stream_rec import Recommender, UnknownIdError
from stream_rec.engine.state import ModelState
from stream_rec.events import EventBatch, Kind, Listing

DAY = 86_400_000
START = 1_600_000_000_000


class Event(NamedTuple):
    kind: Kind
    user: str = ""
    item: str = ""
    time: int = START
    weight: float = 1
    listing: Listing | None = None


def batch_of(events):
    kinds, users, items, times, weights, listings = zip(*events, strict=True)
    return EventBatch(
        pa.array(users, pa.string()),
        pa.array(items, pa.string()),
        np.array(times, np.int64),
        np.array(weights, np.float32),
        np.array(kinds, np.uint8),
        pa.array([b"" if listing is None else msgspec.json.encode(listing) for listing in listings], pa.binary()),
    )


def numbered(kind, users, items, listings=None):
    """A large batch of one kind. An array of numbers stands for as many ids, and a text for itself in every row."""
    count = max(len(ids) for ids in (users, items) if not isinstance(ids, str))
    users, items = (
        pa.repeat(ids, count) if isinstance(ids, str) else pa.array(ids).cast(pa.string()) for ids in (users, items)
    )
    listings = listings and pa.array(map(msgspec.json.encode, listings), pa.binary())
    return EventBatch(
        users, items, np.full(count, START), np.ones(count, np.float32), np.full(count, kind, np.uint8), listings
    )


def mixed_events(seed, count, users=60, items=80, step=1000):
    """Every kind of event in a random order, some of them late."""
    draw = random.Random(seed)
    for number in range(count):
        user, other = f"user-{draw.randrange(users)}", f"user-{draw.randrange(users)}"
        item = f"item-{int(items * draw.random() ** 2)}"
        time = START + (number - (draw.random() < 0.1) * draw.randrange(300)) * step
        kind = draw.choices(list(Kind), [80, 2, 5, 10, 3, 0])[0]
        if kind == Kind.CLICK:
            yield Event(kind, user, item, time, draw.choice([1, 1, 1, 4]))
        elif kind in (Kind.FORGET, Kind.MERGE):
            yield Event(kind, user, other if kind == Kind.MERGE else "", time)
        else:
            names = draw.sample(["red", "blue", "green", f"lot-{number}"], draw.randrange(3))
            listing = Listing(f"title {number}" * draw.randrange(3), tuple(names), draw.random() < 0.8)
            yield Event(kind, "", item, time, 1, listing if kind == Kind.DESCRIBE else None)


def fast_model(**options):
    """For a test that learns many clicks and does not judge the lists."""
    return Recommender(effort="fast", **options)


def clubs(model, clicks=6000, seed=0):
    """User u clicks only the items "c-0" to "c-19" of club c = u % 4."""
    draw = np.random.default_rng(seed)
    users, numbers = draw.integers(0, clicks // 6, clicks), draw.integers(0, 20, clicks)
    model.learn(users, [f"{user % 4}-{number}" for user, number in zip(users, numbers, strict=True)])
    return model


def restarted(model, settings=None, train=True):
    """Through numpy's files, as a snapshot goes."""
    state = model.export()
    kept = [name for name in state.arrays if train or state.for_queries(name)]
    with tempfile.TemporaryFile(buffering=0) as file:  # through a buffer, numpy leaves the records' padding unset
        for name in kept:
            np.save(file, state.arrays[name])
        file.seek(0)
        arrays = {name: np.load(file) for name in kept}
    return Recommender.restore(ModelState(arrays, state.meta), settings, train=train)


def stored_bytes(model):
    return {name: array.tobytes() for name, array in model.export().arrays.items()}


def stored_size(model):
    return sum(array.nbytes for array in model.export().arrays.values())


def differing_arrays(model, other):
    ours, theirs = stored_bytes(model), stored_bytes(other)
    return [name for name in ours if ours[name] != theirs[name]]


def holds_text(model, text):
    return any(text.encode() in content for content in stored_bytes(model).values())


def knows_item(model, item):
    try:
        model.item_vector(item)
    except UnknownIdError:
        return False
    return True


def names(answer):
    return [item for item, _ in answer]
