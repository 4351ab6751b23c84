"""A site that logs an experiment's lists, and the report's counts worked out in SQL from its raw events."""

import random

import duckdb
import numpy as np
import pyarrow as pa

from stream_rec import Answer, Placements
from stream_rec.events import EventBatch, EventType, Kind

START, MINUTE, DAY = 1_700_006_400_000, 60_000, 86_400_000
TABLE = {
    "home": {
        "variants": {"own": {"holdout": True, "share": 0.5}, "personal": {"share": 0.25}, "hot": {"query": "trending"}}
    },
    "cart": {"k": 4},
}
COUNTS = ("users", "crossed_users", "lists", "impressions", "clicks", "buyers", "purchases", "revenue")
COUNTS += ("credited_purchases", "credited_revenue")
_KINDS = {"impression": Kind.SHOWN, "merge": Kind.MERGE, "forget": Kind.FORGET}


class _NoModel:
    def recommend(self, **_):
        return Answer()

    trending = recommend


def request_id(placements, name, user, **request):
    return placements.answer(_NoModel(), name, user=user, **request).request_id


def site_events(visits, seed, *, start=START, span=3 * DAY):
    """Events as dicts, in their order of arrival. Some come late, some people log in, and some are then forgotten."""
    chance, placements, events = random.Random(seed), Placements(TABLE), []
    people, logins = visits // 4, {}

    def add(time, kind, user, **rest):
        delay = chance.uniform(0, 90 * MINUTE) * (chance.random() < 0.2)
        events.append((time + delay, {"timestamp": time, "event_type": kind, "user_id": user, **rest}))

    for visit in range(visits):
        person, time = chance.randrange(people), start + span * visit // visits
        user = f"{chance.choice(['person', 'person', 'device'])}-{person}"
        for _ in range(chance.randint(0, 3)):
            time += chance.randrange(1, 20 * MINUTE)
            items = [f"item-{number}" for number in chance.sample(range(12), 4)]
            request = request_id(placements, chance.choice(["home", "home", "cart"]), user)
            add(time, "impression", user, items=items, request_id=request)
            for _ in range(chance.choice([0, 0, 1, 3])):
                own = chance.choice([request, None, None, "the-sites-own-id"])
                when = time + chance.randrange(-MINUTE, 40 * MINUTE)
                add(when, "click", user, item_id=chance.choice(items), request_id=own)
            if chance.random() < 0.1:
                add(time + MINUTE, "purchase", user, item_id=items[0], revenue=10.5, request_id=request)
        if chance.random() < 0.3:
            item, revenue = f"item-{chance.randrange(12)}", round(chance.lognormvariate(3, 1), 2)
            add(time + chance.randrange(30 * MINUTE), "purchase", user, item_id=item, revenue=revenue)
        if "device" in user and chance.random() < 0.5:
            add(time + 1, "merge", logins.setdefault(user, f"person-{person}"), anonymous_id=user)
    events = [event for _, event in sorted(events, key=lambda pair: pair[0])]
    # Nothing is kept until the first request id has come.
    events = events[next(at for at, event in enumerate(events) if event["event_type"] == "impression") :]
    forgotten = chance.sample(range(people), people // 20)
    end = {"timestamp": start + span + 3 * 60 * MINUTE, "event_type": "forget"}
    return events + [end | {"user_id": f"person-{person}"} for person in forgotten]


def batch_of(events):
    rows = [
        (event, item, place)
        for event in events
        for place, item in enumerate(event.get("items") or [event.get("item_id") or event.get("anonymous_id", "")], 1)
    ]
    return EventBatch(
        pa.array([event["user_id"] for event, _, _ in rows]),
        pa.array([item for _, item, _ in rows]),
        np.array([event["timestamp"] for event, _, _ in rows]),
        np.array([place for _, _, place in rows], np.float32),
        np.array([_KINDS.get(event["event_type"], Kind.CLICK) for event, _, _ in rows], np.uint8),
        requests=pa.array([event.get("request_id") or "" for event, _, _ in rows]),
        types=np.array([EventType.PURCHASE * (event["event_type"] == "purchase") for event, _, _ in rows], np.uint8),
        revenue=np.array([event.get("revenue", 0.0) for event, _, _ in rows]),
    )


_COUNTS_IN_SQL = """
WITH logins AS (SELECT DISTINCT anonymous_id, user_id AS person FROM raw WHERE event_type = 'merge'),
named AS (
    SELECT raw.*, coalesce(person, user_id) AS person,
        CASE WHEN request_id LIKE '%.%.%.%' THEN request_id END AS request
    FROM raw LEFT JOIN logins ON logins.anonymous_id = raw.user_id),
events AS (SELECT * FROM named WHERE person NOT IN (SELECT person FROM named WHERE event_type = 'forget')),
shown AS (
    SELECT person, timestamp, arrival, request, unnest(items) AS item_id,
        split_part(request, '.', 1) AS placement, split_part(request, '.', 2) AS variant
    FROM events WHERE event_type = 'impression' AND request IS NOT NULL),
users AS (
    SELECT person, placement, arg_min(variant, timestamp) AS variant, min(timestamp) AS first_shown,
        count(DISTINCT variant) > 1 AS crossed, count(DISTINCT arrival) AS lists, count(*) AS impressions
    FROM shown GROUP BY ALL),
credited AS (
    SELECT e.person, s.placement, e.event_type, e.revenue, s.arrival AS list, s.item_id
    FROM events e JOIN shown s ON e.person = s.person AND e.item_id = s.item_id
    WHERE e.event_type IN ('click', 'purchase') AND CASE WHEN e.request IS NOT NULL THEN e.request = s.request
        ELSE e.timestamp - s.timestamp BETWEEN 0 AND if(e.event_type = 'click', 30, 24 * 60) * 60000 END
    QUALIFY row_number() OVER (PARTITION BY e.arrival ORDER BY s.timestamp DESC, s.arrival DESC) = 1),
credits AS (
    SELECT person, placement, count(DISTINCT (list, item_id)) FILTER (event_type = 'click') AS clicks,
        count(*) FILTER (event_type = 'purchase') AS credited_purchases, sum(revenue) AS credited_revenue
    FROM credited GROUP BY ALL),
bought AS (
    SELECT u.person, placement, count(*) AS purchases, sum(revenue) AS revenue FROM users u
    JOIN events e ON e.person = u.person AND event_type = 'purchase' AND timestamp >= first_shown GROUP BY ALL)
SELECT placement, variant, count(*), sum(crossed::INT), sum(lists), sum(impressions), sum(clicks), count(purchases),
    sum(purchases), sum(revenue), sum(credited_purchases), sum(credited_revenue)
FROM users LEFT JOIN credits USING (person, placement) LEFT JOIN bought USING (person, placement) GROUP BY ALL
"""
_TEXTS = ("event_type", "user_id", "anonymous_id", "item_id", "request_id")
_SCHEMA = pa.schema(
    dict.fromkeys(_TEXTS, pa.string())
    | {"arrival": pa.int64(), "timestamp": pa.int64(), "items": pa.list_(pa.string()), "revenue": pa.float64()}
)


def counted_in_sql(events):
    raw = pa.Table.from_pylist([event | {"arrival": at} for at, event in enumerate(events)], _SCHEMA)
    with duckdb.connect(config={"threads": 1}) as database:
        rows = database.register("raw", raw).execute(_COUNTS_IN_SQL).fetchall()
    return {row[:2]: {name: round(value or 0, 3) for name, value in zip(COUNTS, row[2:], strict=True)} for row in rows}


def counted_in(report):
    """Takes a report as JSON."""
    return {
        (placement["placement"], variant["variant"]): {name: round(variant[name], 3) for name in COUNTS}
        for placement in report["placements"]
        for variant in placement["variants"]
    }
