import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from stream_rec import Snapshot
from stream_rec.simulator import Shop
from tests.support.states import trainer

READER, RECIPE = re.findall(
    r"```python\n(.*?)```", (Path(__file__).parents[2] / "docs/snapshots.md").read_text(), re.DOTALL
)
ASK_THE_RECIPE = """
import sys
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
            np.testing.assert_allclose(vector, snapshot.user_vector(recent=clicks), atol=1e-4)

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
