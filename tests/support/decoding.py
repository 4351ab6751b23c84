"""Short ways to decode messages and to read files in tests."""

import json
from contextlib import closing

import msgspec

from stream_rec.events import EventBatch, EventType, Kind, Listing
from stream_rec.settings.source import SourceSettings
from stream_rec.source import Reading, open_source
from stream_rec_consumers.decoder import Decoder, PlainMessage
from stream_rec_consumers.outcomes import Outcome

NOON = 1_714_564_800_000
"""2024-05-01T12:00:00Z"""
ARRIVAL = NOON + 777


def message(value, key=None, headers=None, time=ARRIVAL):
    body = value if value is None or isinstance(value, bytes) else json.dumps(value).encode()
    return PlainMessage(body, key, headers, time)


def click(user="u", item="i", **more):
    return {"user_id": user, "item_id": item, **more}


def decode(values, settings=None, **mapping):
    messages = [value if isinstance(value, PlainMessage) else message(value) for value in values]
    return Decoder(SourceSettings(mapping=mapping, **settings or {}), "topic").decode(messages)


def pairs(events):
    return list(zip(events.users.to_pylist(), events.items.to_pylist(), strict=True))


def listings(events):
    return [msgspec.json.decode(text, type=Listing) if text else None for text in events.listings.to_pylist()]


def meanings(events):
    """The type of each click, and the kind of each other event."""
    types = [0] * len(events) if events.types is None else events.types
    return [(Kind(kind) or EventType(type)).name.lower() for kind, type in zip(events.kinds, types, strict=True)]


def outcomes(decoded):
    return [Outcome(code).name.lower() for code in decoded.outcomes]


def by_message(decoded):
    """Everything that each message became."""
    events = decoded.events
    columns = [pairs(events), events.times.tolist(), events.weights.tolist(), events.kinds.tolist()]
    columns += [meanings(events), *(each.tolist() for each in (events.listings, events.event_ids) if each is not None)]
    became = [[outcome] for outcome in outcomes(decoded)]
    for origin, *event in zip(decoded.origins, *columns, strict=True):
        became[origin].append(event)
    return became


def deliveries(path, position=None, **settings):
    reading = Reading(str(path), SourceSettings(**settings), position or {})
    with closing(open_source(reading)) as source:
        while not source.finished:
            if delivery := source.poll(1):
                yield delivery


def events_of(delivered):
    return EventBatch.concat([delivery.events for delivery in delivered])
