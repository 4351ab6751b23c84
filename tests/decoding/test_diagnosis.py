import json

import pytest
from click.testing import CliRunner

from stream_rec.cli.main import main
from stream_rec.errors import InputError
from stream_rec.runtime.sidecar import Sidecar
from stream_rec.settings.source import SourceSettings
from stream_rec_consumers.decoder import Decoder
from tests.support.decoding import NOON, click, decode, message
from tests.support.service import local_settings

STRANGE = {"visitor": {"id": "secret-person"}, "sku": 7, "created_at": NOON}


def test_a_useless_topic_is_reported_once_with_fields_but_no_values(caplog):
    decoder = Decoder(SourceSettings(), "clicks")
    for _ in range(100):
        decoder.decode([message(STRANGE)] * 15)
    assert caplog.text.count("clicks: nearly all messages are rejected or ignored (30 no_user)") == 1
    assert "fields found: visitor.id (text), sku (integer), created_at (integer)" in caplog.text
    assert "user at user_id; item at item_id" in caplog.text
    assert "secret-person" not in caplog.text


def test_ignored_types_are_named_as_text(caplog):
    decode([click(event_type="tapped\x1b[2J\n")] * 50)
    assert "types ignored: tapped\\x1b[2J\\n;" in caplog.text


def test_a_topic_that_goes_bad_later_is_reported(caplog):
    decoder = Decoder(SourceSettings(), "clicks")
    decoder.decode([message(click())] * 5000)
    decoder.decode([message(b"\0\0\0\0\1")] * 1000)
    assert "nearly all" in caplog.text


def test_a_topic_with_mostly_impressions_is_not_reported(caplog):
    decode([click(event_type="impression")] * 950 + [click()] * 50)
    assert not caplog.records


@pytest.mark.parametrize(
    ("fields", "setting"),
    [
        ({"action": "impression"}, "type=action"),
        ({"feedback_type": "meh"}, "type=feedback_type"),
        ({"data": {"what": "dislike_or_like"}, "kind": "click"}, "type=kind"),
        ({"was": "add_to_cart"}, "type=was"),
        ({"clicked": False}, "type=clicked"),
        ({"created_at": NOON}, "time=created_at"),
        ({"Zeit": "2024-05-01 12:00"}, "time=Zeit"),
        ({"qty": -1}, "negative=qty"),
        ({"status": "wc-refunded"}, "negative=status"),
        ({"timestamp": "21/05/2024 12:00"}, "time_format=%d/%m/%Y %H:%M"),
        ({"timestamp": 20240521}, "time_format=%Y%m%d"),
    ],
)
def test_a_field_that_would_be_learnt_wrongly_stops_a_topic_until_the_named_setting_is_given(fields, setting):
    with pytest.raises(InputError, match=f"source.mapping.{setting}"):
        decode([click(**fields)] * 3)
    key, value = setting.split("=")
    assert not decode([click(**fields)] * 3, **{key: value}).tally().rejected


def test_a_misspelt_path_stops_a_topic_too():
    with pytest.raises(InputError, match="type=action"):
        decode([click(action="impression")] * 2, type="acton")


def test_a_stray_message_stops_no_topic_that_has_others_or_has_been_learnt_from():
    stray, plain = message(click(action="impression", at=NOON)), message(click())
    for resumed, batches in [
        (False, [[stray, plain]]),
        (False, [[plain], [stray]]),
        (True, [[stray]] + [[plain]] * 30),
    ]:
        decoder = Decoder(SourceSettings(), "clicks", resumed=resumed)
        assert all(decoder.decode(batch).tally().accepted == len(batch) for batch in batches)


@pytest.mark.parametrize("is_stray", [True, False])
def test_a_new_topics_only_message_is_set_aside_and_the_next_one_decides(is_stray):
    decoder, first = Decoder(SourceSettings(), "clicks"), message(click(action="impression"))
    decoded = decoder.decode([message(b"{"), first])
    _, (_, reason, detail) = decoded.rejections()
    assert (len(decoded.events), reason, "type=action" in detail) == (0, "unmapped_field", True)
    if is_stray:
        assert len(decoder.decode([message(click())]).events) == 1
    else:
        with pytest.raises(InputError, match="type=action"):
            decoder.decode([first])


def test_a_stopped_topic_loses_no_event(broker, tmp_path):
    topic = broker.create_topic()
    broker.produce(topic, [json.dumps(click(item=name, action=name)).encode() for name in ("view", "dislike", "buy")])
    for _ in range(2):
        with pytest.raises(InputError, match="type=action"):
            Sidecar(broker.url(topic), tmp_path, local_settings(), until_end=True).run()
    mended = Sidecar(broker.url(topic), tmp_path, local_settings({"source.mapping.type": "action"}), until_end=True)
    mended.run()
    assert sorted(mended.model.history("u")) == ["buy", "view"]


def test_fields_that_only_have_such_names_or_were_turned_down_stop_nothing(caplog):
    decode([click(type="movie", time=35, status="read", device_type="watch", order_id=NOON, birth_date="1999-01-01")])
    decode([click(action="click", ts=NOON)], type=[], time=[])
    decode([click(quantity=-1)] * 2, negative=[])
    decode([click(user_properties={"status": "cancelled"}, subscription_status="cancelled")] * 2)
    decode([click(action="click", event_type="view")])
    assert not caplog.records


def test_plain_messages_under_a_wrong_preset_are_told_to_drop_it(caplog):
    decode([click()] * 20, preset="segment")
    assert "try: no mapping at all" in caplog.text


def test_a_catalogue_read_as_clicks_is_recognised(caplog):
    decode([{"item_id": 1, "Title": "Boots"}] * 20)
    assert "try: --set source.mapping.role=catalogue" in caplog.text


def check(*arguments):
    return CliRunner().invoke(main, ["check", *map(str, arguments)])


def test_check_suggests_a_mapping_that_then_works(tmp_path):
    path = tmp_path / "clicks.jsonl"
    path.write_text(f"{json.dumps(STRANGE)}\n" * 3)
    refused = check(path)
    check(path, "--save", config := tmp_path / "stream-rec.toml")
    assert refused.exit_code == 1
    assert "0 accepted, 0 ignored, 3 rejected" in refused.output

    accepted = check(path, "--json", "--config", config)
    assert accepted.exit_code == 0
    first = json.loads(accepted.stdout)["events"][0]
    assert (first["user"], first["item"], first["time"]) == ("secret-person", "7", "2024-05-01T12:00:00.000Z")


def test_check_shows_events_and_a_rejection_without_control_characters(tmp_path):
    path = tmp_path / "clicks.csv"
    path.write_text("user_id,item_id,event_type\nann\x1b[2J,boots,buy\n,hat,view\nbob,hat,hover\n1,2,3,4\n")
    result = check(path)
    assert result.exit_code == 0
    for expected in ("1 accepted, 1 ignored, 2 rejected", "ann\\x1b[2J", "no id at user_id", "line 5", "hover"):
        assert expected in result.output


def test_check_looks_at_one_file_for_each_mapping(tmp_path):
    for name in ("clicks-1.csv", "clicks-2.csv", "products.csv"):
        (tmp_path / name).write_text(f"user_id,item_id\nann,{name}\n")
    result = check(tmp_path, "--json", "--set", "source.topics.products*.role=catalogue")
    assert [event["item"] for event in json.loads(result.stdout)["events"]] == ["clicks-1.csv", "products.csv"]


def test_check_reads_a_topic(broker):
    topic = broker.create_topic()
    broker.produce(topic, [json.dumps(STRANGE).encode()] * 3)
    result = check(f"kafka://{broker.address}/{topic}")
    assert "3 rejected" in result.output
    assert 'item = "sku"' in result.output
