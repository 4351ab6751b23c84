import json
import re
import subprocess
import sys
from operator import attrgetter
from pathlib import Path

import faiss
import numpy as np
import pyarrow as pa
import pytest

from stream_rec import Snapshot
from stream_rec.simulator import Shop
from stream_rec.snapshot import item_table
from stream_rec.snapshot.contents import load_snapshot
from tests.support.states import trainer

READER, RECIPE = re.findall(
    r"```python\n(.*?)```", (Path(__file__).parents[2] / "docs/snapshots.md").read_text(), re.DOTALL
)
ASK_THE_RECIPE = """
import json, sys
histories = json.load(sys.stdin)
assert "stream_rec" not in sys.modules
print(json.dumps([[query(clicks).tolist(), recommend(clicks)] for clicks in histories]))
"""


@pytest.mark.parametrize("index", ["exact", "approximate"])
def test_the_recipe_on_the_format_page_builds_the_products_queries_and_beats_trending(tmp_path, index):
    shop = Shop(1)
    with trainer(tmp_path / "state", {"model.index": index}) as live:
        live.model.apply(shop.clicks(200_000))
        live.save()
    snapshot, later, visits, questions = Snapshot.open(tmp_path / "state", follow=None), shop.clicks(2000), {}, []
    for user, item in zip(later.users.to_pylist(), later.items.to_pylist(), strict=True):
        clicks = visits.setdefault(user, [])
        if clicks and item not in clicks:
            questions.append((clicks.copy(), item))
        if item not in clicks:
            clicks.append(item)
    histories = [clicks for clicks, _ in questions]
    command = [sys.executable, "-c", RECIPE + ASK_THE_RECIPE]
    output = subprocess.check_output(command, input=json.dumps(histories), text=True, cwd=tmp_path)
    vectors, lists = zip(*json.loads(output.splitlines()[-1]), strict=True)

    for clicks, vector in zip(histories, vectors, strict=True):
        if snapshot.recommend(recent=clicks, k=1).personal:
            exact = snapshot.user_vector(recent=clicks)
            assert vector[-1] == 1 and np.linalg.norm(vector - exact) < 0.02 * np.linalg.norm(exact[:-1])

    def hit_rate(answers):
        return np.mean([item in answer for (_, item), answer in zip(questions, answers, strict=True)])

    recipe = hit_rate(lists)
    product = hit_rate([dict(snapshot.recommend(recent=clicks)) for clicks in histories])
    trending = hit_rate([dict(snapshot.trending(recent=clicks)) for clicks in histories])
    print(f"hit@20 of {len(questions)}: recipe {recipe:.3f}, product {product:.3f}, trending {trending:.3f}")
    assert recipe >= 0.8 * product and recipe > 3 * trending


def test_the_reader_example_on_the_format_page_runs(tmp_path, monkeypatch, capsys):
    with trainer(tmp_path / "state") as live:
        name = live.step()
    monkeypatch.chdir(tmp_path)
    exec(READER, {})
    assert name in capsys.readouterr().out


def test_the_two_files_for_other_languages_agree_on_every_item(tmp_path, monkeypatch):
    monkeypatch.setattr(item_table, "_BATCH_ROWS", 50)
    with trainer(tmp_path, {"model.max_items": 120}) as live:
        live.learn(3000)
        live.model.learn(["ada"] * 2, ["café ☕", "007"])
        live.model.describe("sold out", available=False)
        folder = tmp_path / "snapshots" / live.save()
    table = pa.ipc.open_file(folder / "items.arrow").read_all()
    table.validate(full=True)
    assert [str(field.type) for field in table.schema] == [
        "string",
        "int32",
        "fixed_size_list<item: int8>[64]",
        "float",
    ]
    rows = {row["id"]: row for row in table.to_pylist()}
    assert len(rows) == live.model.stats().items and {"café ☕", "007", "sold out"} <= rows.keys()

    index = faiss.read_index(str(folder / "items.faiss"))
    assert faiss.serialize_index(index).tobytes() == (folder / "items.faiss").read_bytes()
    indexed = dict(zip(faiss.vector_to_array(index.id_map), index.index.reconstruct_n(), strict=True))
    assert rows.pop("sold out")["label"] not in indexed
    for item, row in rows.items():
        np.testing.assert_allclose(indexed[row["label"]], live.model.item_vector(item), atol=1e-5)
        context = live.model.user_vector(recent=[item])[:-1] / 1.08**0.25  # the weight of a single click
        np.testing.assert_allclose(np.array(row["context"]) * row["scale"], context, atol=0.51 * row["scale"])


def test_a_snapshot_keeps_the_indexs_recall_and_probes(tmp_path):
    with trainer(tmp_path, {"model.index": "approximate"}) as live:
        live.learn(5000)
        built = []
        live.state.save(live.learner.checkpoint(), built.append)
    opened = load_snapshot(live.state.folder, live.state.folder.manifest(live.state.saved.name), train=False).index
    figures = attrgetter("recall", "half_tail_probes", "tail_probes")
    assert figures(opened) == figures(built[0]) and opened.tail_probes > 0
