"""One simulated log, written in the shapes that well-known data sets and products export.

Each shape returns the file's content and the events that it stands for, as (user, item, seconds, weight).
"""

import csv
import io
import json
import random
import uuid
from datetime import UTC, datetime, timedelta, timezone
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

VIEW, CART, BUY, OTHER = 1, 2, 3, 0


class Act(NamedTuple):
    user: int
    item: int
    time: int
    weight: int
    id: str


def simulated(count=300, seed=0):
    draw = random.Random(seed)
    return [
        Act(
            draw.randrange(1, 40),
            draw.randrange(500, 560),
            1_700_000_000 + 61 * number,
            draw.choice([VIEW] * 4 + [CART, BUY, OTHER]),
            str(uuid.UUID(int=draw.getrandbits(128))),
        )
        for number in range(count)
    ]


LOG = simulated()
POSITIVE = [act for act in LOG if act.weight]


def spelled(seconds, format="%Y-%m-%dT%H:%M:%SZ", hours=0):
    return datetime.fromtimestamp(seconds, timezone(timedelta(hours=hours))).strftime(format)


def table(header, rows, separator=","):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator="\n").writerows([header.split(","), *rows][not header :])
    return text.getvalue()


def lines(objects):
    return "".join(f"{json.dumps(each)}\n" for each in objects)


def events(acts, user=lambda act: act.user, item=lambda act: act.item, weight=lambda act: act.weight):
    return [(str(user(act)), str(item(act)), act.time, weight(act)) for act in acts]


def rees46():
    names = {VIEW: "view", CART: "cart", BUY: "purchase", OTHER: "remove_from_cart"}
    header = "event_time,event_type,product_id,category_id,category_code,brand,price,user_id,user_session"

    def row(act):
        about = [2053013555631882655 + act.item % 5, "electronics.watch" * (act.item % 2), "acme", act.item / 7]
        time = spelled(act.time, "%Y-%m-%d %H:%M:%S UTC")
        return [time, names[act.weight], act.item, *about, 541_312_000 + act.user, act.id]

    rows = map(row, LOG)
    return table(header, rows), events(POSITIVE, user=lambda act: 541_312_000 + act.user)


def retailrocket():
    names = {VIEW: "view", CART: "addtocart", BUY: "transaction"}
    rows = [[act.time * 1000, act.user, names[act.weight], act.item, "4000" * (act.weight == BUY)] for act in POSITIVE]
    return table("timestamp,visitorid,event,itemid,transactionid", rows), events(POSITIVE)


def taobao():
    names = {VIEW: "pv", CART: "fav", BUY: "buy"}
    rows = [[act.user, act.item, 2520377 + act.item % 9, names[act.weight], act.time] for act in sorted(POSITIVE)]
    return table("", rows), events(POSITIVE)


def otto():
    names, sessions = {VIEW: "clicks", CART: "carts", BUY: "orders"}, {}
    for act in POSITIVE:
        sessions.setdefault(act.user, []).append({"aid": act.item, "ts": act.time * 1000, "type": names[act.weight]})
    return lines({"session": user, "events": acts} for user, acts in sorted(sessions.items())), events(POSITIVE)


def _ratings(header, separator):
    """Under a name that says what it is, a rating of 2 is a dislike."""
    rows = [[act.user, act.item, 2 + act.weight, act.time] for act in sorted(LOG)]
    return table(header, rows, "\t").replace("\t", separator), events(POSITIVE if header else LOG, weight=lambda act: 1)


def movielens():
    return _ratings("userId,movieId,rating,timestamp", ",")


def movielens_1m():
    return _ratings("", "::")


def movielens_100k():
    return _ratings("", "\t")


def recbole():
    return _ratings("user_id:token,item_id:token,rating:float,timestamp:float", "\t")


def shopify_orders():
    header = (
        "Name,Email,Financial Status,Paid at,Fulfillment Status,Fulfilled at,Accepts Marketing,Total,Created at,"
        "Lineitem quantity,Lineitem name,Lineitem price,Lineitem sku,Billing Name,Billing Phone,Notes,Cancelled at,"
        "Vendor,Device ID,Id,Tags,Source"
    )
    rows, acts = [], []
    for number, order in enumerate(LOG[:100]):
        made, paid = (spelled(order.time + delay, "%Y-%m-%d %H:%M:%S %z", -4) for delay in (0, 90))
        for line in range(1 + number % 2):
            acts.append(act := order._replace(item=order.item + line))
            first = [] if line else ["paid", paid, "fulfilled", paid, "no", "24.50"]
            rows.append([f"#{1000 + number}", f"c{act.user}@example.com", *(first or [""] * 6), made, 1 + number % 3])
            rows[-1] += [f"Mug {act.item}", "9.50", f"M-{act.item}", "" if line else f"Buyer {act.user}"]
            rows[-1] += [1_555_010_000 + act.user, "Two\nlines" * (number % 9 == 0), "", "Acme", "7" * (number == 5)]
            rows[-1] += ["" if line else 5_100_000_000_000 + number, "", "web"]
    expected = events(acts, lambda act: f"c{act.user}@example.com", lambda act: f"M-{act.item}", lambda act: BUY)
    return table(header, rows), expected


def shopify_webhooks():
    def order(act):
        lines = [{"id": act.time + n, "product_id": act.item + n, "sku": f"M{n}", "quantity": 1} for n in range(2)]
        customer = {"id": act.user, "created_at": spelled(act.time - 9999), "email": f"c{act.user}@example.com"}
        times = {"created_at": spelled(act.time), "updated_at": spelled(act.time + 5)}
        return {"id": act.time, "user_id": None, **times, "customer": customer, "line_items": lines}

    acts = [act._replace(item=act.item + n) for act in LOG for n in range(2)]
    return lines(map(order, LOG)), events(acts, weight=lambda act: BUY)


def personalize():
    names = {VIEW: "Watch", CART: "AddToBasket", BUY: "Purchase", OTHER: "Impression"}
    rows = [[act.user, act.item, names[act.weight], act.item % 17, act.time] for act in LOG]
    return table("USER_ID,ITEM_ID,EVENT_TYPE,EVENT_VALUE,TIMESTAMP", rows), events(POSITIVE)


def personalize_put_events():
    names = {VIEW: "click", CART: "like", BUY: "purchase", OTHER: "impression"}

    def call(first, second):
        listed = [
            {"eventType": names[act.weight], "itemId": str(act.item), "sentAt": act.time, "impression": ["1", "2"]}
            for act in (first, second)
        ]
        known = {"userId": f"u{first.user}"} if first.user % 5 else {}
        return {"trackingId": "t", **known, "sessionId": f"s{first.user}", "eventList": listed}

    acts = [act._replace(user=LOG[at - at % 2].user) for at, act in enumerate(LOG)]
    expected = events([act for act in acts if act.weight], lambda act: f"{'u' if act.user % 5 else 's'}{act.user}")
    return lines(map(call, acts[::2], acts[1::2])), expected


def predictionio():
    names = {VIEW: "rate", CART: "like", BUY: "buy", OTHER: "dislike"}
    rows = [
        {"event": "$set", "entityType": "item", "entityId": f"i{item}", "properties": {"categories": ["c1"]}}
        | {"eventTime": spelled(1_600_000_000)}
        for item in range(400)
    ]
    rows += [
        {"eventId": act.id, "event": names[act.weight], "entityType": "user", "entityId": f"u{act.user}"}
        | {"targetEntityType": "item", "targetEntityId": f"i{act.item}", "properties": {"rating": 4}}
        | {"eventTime": spelled(act.time, "%Y-%m-%dT%H:%M:%S.000+11:00", 11), "creationTime": spelled(act.time + 7)}
        for act in LOG
    ]
    return lines(rows), events(POSITIVE, lambda act: f"u{act.user}", lambda act: f"i{act.item}")


def gorse():
    names = {VIEW: "read", CART: "star", OTHER: "dislike"}
    acts = sorted((act for act in LOG if act.weight != BUY), key=lambda act: names[act.weight])
    rows = [
        {"FeedbackType": names[act.weight], "UserId": str(act.user), "ItemId": f"acme:{act.item}"}
        | {"Timestamp": spelled(act.time), "Comment": ""}
        for act in acts
    ]
    return json.dumps(rows), events([act for act in acts if act.weight], item=lambda act: f"acme:{act.item}")


_TRACKED = {VIEW: "Viewed Product Details", CART: "Added to Bag", BUY: "Items purchased", OTHER: "Item Returned"}


def _visitor(act):
    return f"u{act.user}" if act.user % 3 else f"device-{act.user}"


def mixpanel():
    def row(act, name, **more):
        common = {"time": act.time, "distinct_id": _visitor(act), "$insert_id": f"{act.id}{len(more)}"}
        common |= {"$device_id": f"device-{act.user}", "$current_url": "https://example.com/p", "product": "web"}
        return {"event": name, "properties": common | {"mp_processing_time_ms": act.time * 1000 + 5000} | more}

    rows = [row(act, _TRACKED[act.weight], item_id=act.item) for act in LOG] + [row(act, "Signed up") for act in LOG]
    return lines(rows + rows[:5]), events(POSITIVE, _visitor)


def amplitude():
    def row(act):
        delays = {"server_received_time": 3, "client_event_time": -2, "event_time": 0, "user_creation_time": -9999}
        times = {name: spelled(act.time + delay, "%Y-%m-%d %H:%M:%S.%f") for name, delay in delays.items()}
        ids = {"user_id": f"u{act.user}" if act.user % 3 else None, "device_id": f"device-{act.user}"}
        ids |= {"amplitude_id": 9_000_000 + act.user, "session_id": act.time * 1000, "event_id": act.item % 7}
        rest = {"event_properties": {"Product ID": act.item, "price": 9.5}, "user_properties": {"plan": "basic"}}
        return times | ids | rest | {"app": 1, "uuid": act.id, "event_type": _TRACKED[act.weight], "data_type": "event"}

    return lines(map(row, LOG)), events(POSITIVE, _visitor)


def _posthog():
    def row(act, name, **properties):
        properties |= {"$current_url": "https://example.com/p", "$session_id": f"s{act.user}", "$lib": "web"}
        ids = {"uuid": f"{act.id}{name}", "distinct_id": _visitor(act), "person_id": f"p{act.user}"}
        times = {"created_at": act.time + 4, "timestamp": act.time}
        times = {key: datetime.fromtimestamp(seconds, UTC) for key, seconds in times.items()}
        return ids | times | {"event": name, "properties": properties, "elements_chain": ""}

    rows = [row(act, _TRACKED[act.weight], product_id=act.item) for act in LOG]
    return rows + [row(act, name) for act in LOG for name in ("$pageview", "$autocapture")]


def posthog():
    return "".join(f"{json.dumps(row, default=datetime.isoformat)}\n" for row in _posthog()), events(POSITIVE, _visitor)


def posthog_parquet():
    rows = [row | {"properties": json.dumps(row["properties"])} for row in _posthog()]
    pq.write_table(pa.Table.from_pylist(rows), sink := pa.BufferOutputStream())
    return sink.getvalue().to_pybytes(), events(POSITIVE, _visitor)


TABLES = [rees46, retailrocket, taobao, movielens, movielens_1m, movielens_100k, recbole, shopify_orders, personalize]
MESSAGES = [otto, shopify_webhooks, personalize_put_events, predictionio, mixpanel, amplitude, posthog]
SHAPES = [*TABLES, *MESSAGES, gorse, posthog_parquet]
