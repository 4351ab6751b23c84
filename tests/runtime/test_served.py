"""What was served to users goes to a topic, and the trainer reads it back."""

import httpx

from stream_rec.http.answers import AnswerBody, ScoredItem
from stream_rec.runtime import served
from stream_rec.runtime.replica import Replica
from stream_rec.runtime.sidecar import Sidecar
from stream_rec.settings.source import SourceSettings
from stream_rec.source.outgoing import read_to_end
from tests.support.broker import eventually, free_ports
from tests.support.decoding import events_of, meanings, pairs
from tests.support.service import get, local_settings, metric, running


def test_only_lists_that_a_user_sees_are_written_by_trainer_and_replica_and_are_read_back(broker, topic, tmp_path):
    url = broker.url(broker.create_topic())
    settings = local_settings({"http.served_to": url, "placements.home.query": "trending", "placements.home.k": 3})
    Sidecar(broker.url(topic), tmp_path, settings, until_end=True).run()
    sidecar, replica = Sidecar(broker.url(topic), tmp_path, settings), Replica(str(tmp_path), settings)
    with running(sidecar), running(replica), httpx.Client(trust_env=False) as client:
        address = sidecar.servers.address
        unseen = [get(address, "/v1/trending"), get(address, "/v1/recommend-many", users="ann")]
        unseen.append(client.get(f"http://{address}/v1/recommend?user=ann", headers={"X-Stream-Rec-Trial": "1"}))
        unseen.append(client.head(f"http://{address}/v1/recommend?user=ann"))
        assert [each.status_code for each in unseen] == [200] * 4
        answers = {
            "ann": get(address, "/v1/recommend", user="ann", k=3).json(),
            "bob": get(replica.servers.address, "/v1/placements/home", user="bob").json(),
        }
        answers["cy"] = get(address, "/v1/recommend", user="cy", k=3, cursor=answers["ann"]["cursor"]).json()
        for service in (sidecar, replica):
            eventually(lambda at=service.servers.metrics_address: metric(at, "served_lists_total", outcome="written"))
        eventually(lambda: metric(sidecar.servers.metrics_address, "events_total", outcome="accepted") == 3)
    events = events_of(read_to_end(url, SourceSettings(mapping={"preset": "ga4"})))
    assert meanings(events) == ["shown"] * 9
    assert sorted(zip(events.requests.to_pylist(), events.weights.tolist(), pairs(events), strict=True)) == sorted(
        (answer["request_id"], place, (user, each["item"]))
        for user, answer in answers.items()
        for place, each in enumerate(answer["items"], 4 if user == "cy" else 1)
    )


def test_with_the_broker_away_every_list_is_counted_as_dropped(monkeypatch):
    monkeypatch.setattr(served, "MAX_WAITING_ITEMS", 100)
    monkeypatch.setattr(served, "_CLOSE_SECONDS", 1)
    settings = SourceSettings(kafka={"properties": {"queue.buffering.max.messages": "5"}})
    lists = served.ServedLists(f"kafka://127.0.0.1:{free_ports(1)[0]}/served", settings)
    for _ in range(1000):
        lists.add("ann", AnswerBody([ScoredItem("a", 1)] * 10, True, None, "r", None), None)
    lists.close()
    assert {labels[0]: count for _, labels, count in lists.samples()} == {"written": 0, "dropped": 1000}
