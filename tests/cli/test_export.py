from collections import Counter

import numpy as np
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

from stream_rec import Snapshot
from stream_rec.cli.main import main
from stream_rec.runtime import export
from stream_rec.simulator import Shop
from tests.support.states import trainer

SETTINGS = """
[placements.mail]
k = 3
where = "price < $most"
fields = ["price", "tags", "code"]
"""


@pytest.fixture(scope="module")
def state(tmp_path_factory):
    folder = tmp_path_factory.mktemp("export") / "state"
    with trainer(folder) as live:
        users = set(live.learn(3000))
        for number, (item, _) in enumerate(live.model.trending(1000)):
            attributes = {"price": number, "tags": ["a", "b"], "code": 2**53 + 1}
            live.model.describe(item, f"Item {number}", attributes=attributes)
        live.model.learn(["cookie", "eve"], [item] * 2)
        live.model.merge("cookie", "ada")
        live.model.forget("eve")
        users |= {"ada", *live.learn(1)}
        live.save()
    return folder, users


def exported(state, out, *options):
    result = CliRunner().invoke(main, ["export", str(state), str(out), *map(str, options)])
    assert result.exit_code == 0, result.output
    return pq.read_table(out).to_pylist()


def test_every_user_gets_a_list_and_no_alias_or_forgotten_user_does(state, tmp_path, monkeypatch):
    monkeypatch.setattr(export, "ROWS_AT_ONCE", 100)
    rows = exported(state[0], tmp_path / "lists.parquet", "-k", 4, "--titles", "--explain", "--where", "price >= 10")
    assert Counter(row["user"] for row in rows) == dict.fromkeys(state[1], 4)
    assert [row["place"] for row in rows] == [1, 2, 3, 4] * len(state[1])
    assert len({row["request_id"] for row in rows}) == len(state[1])
    snapshot = Snapshot.open(state[0], follow=None)
    for row in rows:
        assert int(row["title"].split()[1]) >= 10 and row["reasons"] and not snapshot.has_seen(row["user"], row["item"])


def test_a_placement_gives_the_rules_and_the_fields(state, tmp_path):
    (tmp_path / "settings.toml").write_text(SETTINGS)
    options = "--config", tmp_path / "settings.toml", "--placement", "mail", "--param", "most=100"
    rows = exported(state[0], tmp_path / "mail.parquet", *options)
    assert len(rows) == 3 * len(state[1]) and all(row["request_id"].startswith("mail.") for row in rows)
    assert all(row["fields"]["price"] < 100 and row["fields"]["tags"] == ["a", "b"] for row in rows)
    assert {row["fields"]["code"] for row in rows} == {2**53 + 1}


def test_vectors_are_those_of_the_library(state, tmp_path):
    rows, snapshot = exported(state[0], tmp_path / "v.parquet", "--vectors"), Snapshot.open(state[0], follow=None)
    assert len(rows) == len(snapshot.trending(1000))
    assert np.allclose([row["vector"] for row in rows], [snapshot.item_vector(row["item"]) for row in rows])


def test_a_failed_export_leaves_the_earlier_file_and_nothing_else(state, tmp_path, monkeypatch):
    def fill_disk(*_):
        raise OSError(28, "No space left on device")

    (out := tmp_path / "lists.parquet").write_text("earlier")
    monkeypatch.setattr(pq.ParquetWriter, "write_table", fill_disk)
    for options, cause in ((["--where", "prize < 5"], "price"), ([], "No space left")):
        result = CliRunner().invoke(main, ["export", str(state[0]), str(out), *options])
        assert result.exit_code == 1 and cause in result.output
        assert list(tmp_path.iterdir()) == [out] and out.read_text() == "earlier"


def test_a_rush_on_one_item_in_the_last_minutes_fills_live_lists_and_not_the_export(tmp_path):
    shop = Shop(0, users=2000, items=1000)
    with trainer(tmp_path / "state", {"model.effort": "fast"}) as live:
        live.model.apply(clicks := shop.clicks(60_000))
        users = sorted(set(clicks.users.to_pylist()))
        rushed = live.model.trending(300)[-1].item
        for user in users[:60]:
            live.model.apply(ordinary := shop.clicks(2))
            live.model.learn([user], [rushed], ordinary.times[-1:].astype("datetime64[ms]"))
        live.step(0)
        at_once = sum(rushed in dict(answer) for answer in live.model.recommend_many(users, 10))
    mailed = sum(row["item"] == rushed for row in exported(tmp_path / "state", tmp_path / "out.parquet", "-k", 10))
    assert at_once > len(users) / 10 and mailed < at_once / 4
