"""`send` puts a file on a topic, and a trainer with any mapping reads it rightly."""

import json

import pytest
from click.testing import CliRunner
from confluent_kafka import Consumer, TopicPartition

from stream_rec.cli.main import main
from stream_rec.events import EventBatch, Kind, Listing
from stream_rec.runtime.sidecar import Sidecar
from stream_rec.settings.source import SourceSettings
from stream_rec.source.outgoing import read_to_end
from stream_rec.source.own import PREFIX
from tests.support.broker import QUIET, eventually, free_ports
from tests.support.decoding import ARRIVAL, NOON, click, decode, listings, meanings, outcomes, pairs
from tests.support.exports import lines
from tests.support.service import get, local_settings, running

HISTORY = [
    click("ann", "a", timestamp=NOON, request_id="r"),
    click("ann", "a", timestamp=NOON),
    {"event_type": "shown", "user_id": "ann", "items": ["a", "b"], "request_id": "r", "timestamp": NOON + 1},
    click("bob", "b", timestamp=NOON + 2, event_type="purchase", order_id=7, price=2.5),
    click("bob", "b", timestamp=NOON + 3, event_type="dislike"),
    {"event_type": "merge", "user_id": "bob", "anonymous_id": "guest", "timestamp": NOON + 4},
    {"event_type": "forget", "user_id": "eve", "timestamp": NOON + 5},
]


@pytest.fixture
def url(broker):
    return broker.url(broker.create_topic(2))


@pytest.fixture
def send(url, tmp_path):
    def send(content, *options, to=url):
        (path := tmp_path / "file").write_text(content)
        return CliRunner().invoke(main, ["send", str(path), to, *options], catch_exceptions=False)

    return send


def learnt(url, **mapping):
    return EventBatch.concat([each.events for each in read_to_end(url, SourceSettings(mapping=mapping))])


def listed(url):
    events = learnt(url, role="catalogue")
    last = dict(zip(events.items.to_pylist(), events.kinds, strict=True))
    return sorted(item for item, kind in last.items() if kind == Kind.DESCRIBE)


def feed(items):
    return "sku,title,price\n" + "".join(f"{item},Item {item},29.90\n" for item in items)


def test_a_history_arrives_whole_under_any_mapping_and_only_once(send, url):
    assert "Delivered 7 of 7" in send(lines(HISTORY)).output
    again = send(lines([*HISTORY, HISTORY[0], click("ann", "new", timestamp=NOON + 9)]))
    assert "Left out 8 events" in again.output and "Delivered 2 of 2" in again.output

    def rows(events):
        columns = events.times, events.weights, events.orders, events.revenue, events.requests
        return sorted(zip(pairs(events), meanings(events), *(each.tolist() for each in columns), strict=True))

    expected = rows(decode([*HISTORY, HISTORY[0], click("ann", "new", timestamp=NOON + 9)]).events)
    assert rows(learnt(url, preset="snowplow")) == expected
    assert learnt(url, role="catalogue").requests.to_pylist().count("r") == 4


def test_events_that_the_site_has_produced_itself_are_left_out(send, broker, url):
    broker.produce(url.rpartition("/")[2], [json.dumps(click("ann", "a", timestamp=NOON + 250)).encode()])
    assert "Delivered 6 of 6" in send(lines(HISTORY)).output


def test_a_trainer_drops_a_second_copy_that_send_could_not_see(send, url, monkeypatch):
    monkeypatch.setattr("stream_rec.source.sending.Sending._compare", lambda *_: None)
    assert ["Delivered 7 of 7" in send(lines(HISTORY)).output for _ in range(2)] == [True, True]
    assert len(learnt(url)) == 8


def test_a_file_with_no_times_repeats_only_itself(send, url):
    for rows in ("u,a\nu,b\n", "u,a\nu,b\nu,a\n", "v,c\nu,a\n"):
        assert send("user_id,item_id\n" + rows).exit_code == 0
    assert sorted(learnt(url).items.to_pylist()) == ["a", "a", "a", "b", "c"]


def test_feeds_need_no_settings_and_compaction_keeps_what_an_update_does_not_name(send, broker, url):
    assert "Delivered 1 of 1" in send(feed("a")).output
    for stock in (3, 0):
        assert send(f"item_id,in_stock\na,{stock}\n").exit_code == 0
    first, _, last = listings(learnt(url, preset="segment"))
    assert first == Listing.update(title="Item a", attributes={"price": 29.9})
    assert last == Listing.update(available=False, attributes={"in_stock": 0})
    consumer = Consumer({"bootstrap.servers": broker.address, "group.id": "test"} | QUIET)
    topic = url.rpartition("/")[2]
    consumer.assign([TopicPartition(topic, at, 0) for at in consumer.list_topics(topic).topics[topic].partitions])
    messages = consumer.consume(3, 30)
    consumer.close()
    assert len({each.partition() for each in messages}) == 1
    assert messages[0].key() != messages[1].key() == messages[2].key()


def test_replace_removes_what_the_feed_lacks_whoever_listed_it(send, broker, url):
    broker.produce(url.rpartition("/")[2], [b'{"item_id": "z", "title": "Old"}'], keys=["z"], timestamps=[NOON])
    send(feed("abcd"))
    assert "Would send 5 messages, the last 2" in send(feed("abc"), "--replace", "--dry-run").output
    assert listed(url) == list("abcdz")
    assert json.loads(send(feed("abc"), "--replace", "--json").stdout)["removals"] == 2
    assert listed(url) == list("abc")


def test_replace_sends_nothing_of_a_feed_that_may_be_incomplete(send, url):
    full = feed(items := [f"i{n:03}" for n in range(100)])
    send(full)
    for content, said in [
        ("", "no rows"),
        (feed([]), "no rows"),
        (feed(items[:70]), "add --max-removals 30"),
        (full[:-15], "1 of its rows are rejected"),
    ]:
        result = send(content, "--replace")
        assert (result.exit_code, said in result.output) == (1, True), result.output
    assert len(learnt(url)) == 100
    assert send(feed(items[:70]), "--replace", "--max-removals", "30").exit_code == 0
    assert listed(url) == items[:70]


def test_a_failed_send_says_what_was_delivered_and_removes_nothing(send, url):
    send(feed("abz"))
    rows = [{"item_id": item, "description": "x" * size} for item, size in (("a", 1), ("b", 3000), ("c", 1))]
    result = send(lines(rows), "--replace", "--set", "source.kafka.properties.message_max_bytes=2000")
    assert result.exit_code == 1 and listed(url) == list("abz")
    for said in ("Delivered 1 of 4", "refused or not confirmed: 1", "not tried: 2", "too large", "for the id 'b'"):
        assert said in result.output


def test_a_running_trainer_takes_feeds_and_a_history_on_its_topic_of_clicks(send, url, tmp_path):
    sidecar = Sidecar(url, tmp_path / "state", local_settings({"source.mapping.preset": "segment"}))
    with running(sidecar):

        def found(where):
            answer = get(sidecar.servers.address, "/v1/trending", where=where, titles=True).json()
            return sorted(each["title"] for each in answer.get("items", ()))

        send(feed("abcd"))
        send(lines(HISTORY))
        send(lines(HISTORY))
        send("item_id,price,in_stock\na,5,1\nb,5,0\nc,5,1\n")
        eventually(lambda: found("price < 10") == ["Item a", "Item c"])
        send(feed("abd"), "--replace")
        eventually(lambda: found("price = 29.9") == ["Item a", "Item d"] and not found("price < 10"))
        send(feed("abcd"), "--replace")
        eventually(lambda: found("price = 29.9") == ["Item a", "Item c", "Item d"])
        assert sidecar.model.user("ann").items[0].count == 2


def test_a_broker_that_is_away_is_named(send):
    result = send(feed("a"), "--set", "source.kafka.wait_seconds=0.2", to=f"kafka://127.0.0.1:{free_ports(1)[0]}/t")
    assert result.exit_code == 1 and "cannot reach Kafka" in result.output


@pytest.mark.parametrize(
    "rest",
    [
        b'view"',
        b'view","items":["a"]}',
        b'view","user":"u","items":["a","b"]}',
        b'view","user":"u","items":["a"],"weight":0}',
        b'shown","user":"u","items":["a",""]}',
        b'describe","items":["a"]}',
        b'describe","items":["a"],"listing":{"title":"%b"}}' % (b"x" * 9000),
        b'unknown","user":"u","items":["a"]}',
    ],
    ids=lambda rest: rest[:50].decode(),
)
def test_a_broken_message_in_our_own_format_is_rejected_alone(rest):
    decoded = decode([PREFIX + b'cart","user":"u","items":["a"]}', PREFIX + rest, click("v", "b"), b"{"])
    assert outcomes(decoded) == ["accepted", "malformed", "accepted", "malformed"]
    assert (pairs(decoded.events), decoded.events.times.tolist()) == ([("u", "a"), ("v", "b")], [ARRIVAL] * 2)
    assert "stream-rec's own" in decoded.rejections()[0][2]
