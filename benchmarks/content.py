"""What a catalogue gives on real logs: with it, without it, and padded with ten times as many unclicked items.

LOG.parquet needs LOG_items.parquet beside it, with `item_id`, `title` and `categories`. A padding item has the first
half of one real title, the second half of another, and the categories of the first. With no log, it times a simulated
catalogue of a million items.
"""

import argparse
import time
from collections.abc import Mapping
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.timing import print_table
from stream_rec import Recommender
from stream_rec.evaluation.log import Log
from stream_rec.evaluation.questions import Questions
from stream_rec.evaluation.report import Report
from stream_rec.events import NO_TIME, EventBatch, Kind, Listing
from stream_rec.settings.model import ModelSettings

PADDING = 10


def catalogue(listings: Mapping[str, Listing]) -> EventBatch:
    """Lists the items in a random order, which tells nothing of the log."""
    count = len(listings)
    batch = EventBatch(
        pa.repeat("", count),
        pa.array(list(listings), pa.string()),
        np.full(count, NO_TIME),
        np.ones(count, np.float32),
        np.full(count, Kind.DESCRIBE, np.uint8),
        pa.array(map(msgspec.json.encode, listings.values()), pa.binary()),
    )
    return batch.take(np.random.default_rng(0).permutation(count))


def padding(listings: list[Listing]) -> dict[str, Listing]:
    made = {}
    for number, pair in enumerate(np.random.default_rng(0).integers(len(listings), size=(PADDING * len(listings), 2))):
        first, second = ((listings[at].title or "").split() for at in pair)
        title = " ".join(first[: len(first) // 2] + second[len(second) // 2 :])
        made[f"padding {number}"] = Listing(title, listings[pair[0]].categories)
    return made


def quality(path: Path, seed: int) -> list[list[str]]:
    table, items = pq.read_table(path), pq.read_table(path.with_stem(f"{path.stem}_items")).to_pylist()
    users, clicked = (table[name].combine_chunks().cast(pa.string()) for name in ("user_id", "item_id"))
    ones, kinds = np.ones(len(table), np.float32), np.zeros(len(table), np.uint8)
    clicks = EventBatch(users, clicked, table["timestamp"].to_numpy(), ones, kinds)
    real = {item["item_id"]: Listing(item["title"] or "", tuple(item["categories"])) for item in items}
    rows = []
    for name, listings in {"none": {}, "real": real, "padded": real | padding(list(real.values()))}.items():
        log = Log([catalogue(listings), clicks])
        questions = Questions.choose(log, 5000, 20, 0.5, repeats=False)
        scores = Report.run(log, questions, {"model": ModelSettings(seed=seed)}).scores()
        cells = [path.stem, name]
        for contestant in ("model", "content" if listings else "co-visit"):
            whole, cold = scores["all"][contestant], scores["cold items"][contestant]
            cells += [f"{whole.hit_rate.value:.3f} / {whole.mrr.value:.3f}", f"{cold.hit_rate.value:.3f}"]
        rows.append(cells)
    return rows


def speed(items: int) -> list[str]:
    """Titles are ten words by Zipf's law. Each user clicks 40 items."""
    draw, model = np.random.default_rng(0), Recommender(index="approximate", max_items=2 * items)
    words = (200_000 ** draw.random((items, 10))).astype(int).tolist()
    batch = catalogue({str(at): Listing(" ".join(map(str, own)), (str(at % 1000),)) for at, own in enumerate(words)})
    began = time.process_time()
    model.apply(batch)
    listing = time.process_time() - began
    model.learn(np.arange(200_000) % 5000, (items ** draw.random(200_000)).astype(int))
    model.recommend(0)
    began = time.process_time()
    for user in range(2000):
        model.recommend(user)
    query = (time.process_time() - began) / 2000
    held = sum(array.nbytes for name, array in model.lend().arrays.items() if name.startswith(("content.", "token")))
    return [f"{items:,}", f"{items / listing:,.0f}", f"{query * 1e6:.0f}", f"{held / items:.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", nargs="*", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--items", type=int, default=1_000_000)
    arguments = parser.parse_args()
    if arguments.logs:
        rows = (row for path in arguments.logs for row in quality(path, arguments.seed))
        print_table(["log", "catalogue", "hit@20 / MRR@20", "cold hit@20", "baseline", "baseline, cold"], rows)
    else:
        speed(1000)  # loads the kernels
        print_table(["items", "listings a CPU second", "µs a query", "token bytes an item"], [speed(arguments.items)])


if __name__ == "__main__":
    main()
