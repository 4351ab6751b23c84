"""Memory, pauses and restart of the sidecar on simulated clicks: `python -m benchmarks.scale --size 0.1 1`.

Size 1 is 50 million clicks by about 10 million users on about a million items. The sidecar is the real one, in a
process of its own; only its source is replaced, by the simulator. A second table follows the later snapshots
of that state, in each of which 1% of users and 5% of items were active. A third feeds a sidecar new ids without end.
"""

import argparse
import multiprocessing
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from unittest.mock import patch

import numpy as np
import psutil
import pyarrow as pa

from benchmarks.startup import seconds_to_first_answer
from benchmarks.timing import print_table
from stream_rec import Snapshot
from stream_rec.process.allocator import free_large_blocks_at_once
from stream_rec.process.limits import fit_thread_pools
from stream_rec.runtime.sidecar import Sidecar
from stream_rec.simulator import Shop
from stream_rec.snapshot.folder import Folder
from stream_rec.source import Delivery, Tally
from tests.support.broker import EmbeddedBroker, eventually
from tests.support.service import local_settings, running
from tests.support.states import trainer

MIB, GIB = 2**20, 2**30
ACTIVE_USERS, ACTIVE_ITEMS, VISIT_LENGTH = 0.01, 0.05, 5
BATCH = 8192
PATIENCE_SECONDS = 3600


class EndlessSource:
    """Counts as caught up after `backlog` clicks, and goes on at full speed."""

    finished = False

    def __init__(self, shop: Shop, backlog: int) -> None:
        self.shop, self.backlog = shop, backlog
        self.longest_gap = 0.0
        self.resident_when_caught_up = 0
        self._polled = time.perf_counter()

    def poll(self, timeout: float) -> Delivery:
        now = time.perf_counter()
        if self.shop.clicked >= self.backlog:
            self.resident_when_caught_up = self.resident_when_caught_up or resident()
            self.longest_gap = max(self.longest_gap, now - self._polled)
        self._polled = now
        clicks, clicked = self.shop.clicks(BATCH), self.shop.clicked
        return Delivery(clicks, Tally(accepted=BATCH), {"simulated": clicked}, caught_up=clicked >= self.backlog)

    def lag(self) -> list:
        return []

    def commit(self, position: dict) -> None:
        pass

    def close(self) -> None:
        pass


class CountingFolder(Folder):
    """Is read as a bucket is, and counts the bytes that a reader would download."""

    remote = True

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.sizes: list[int] = []

    @contextmanager
    def local_path(self, key: str):
        with super().local_path(key) as path:
            self.sizes.append(path.stat().st_size)
            yield path


def backlog(size: float) -> tuple[Shop, int]:
    shop = Shop(users=round(10**9 * size), items=round(1_000_000 * size), visit_length=VISIT_LENGTH)
    return shop, round(50_000_000 * size)


def resident() -> int:
    return psutil.Process().memory_info().rss


def train(size: float, state: str) -> dict[str, object]:
    free_large_blocks_at_once()
    source = EndlessSource(*backlog(size))
    sidecar = Sidecar("simulated", state, local_settings({"snapshot.every": PATIENCE_SECONDS, "model.effort": "fast"}))
    with patch("stream_rec.runtime.feed.open_source", lambda _: source), running(sidecar):
        began = time.perf_counter()
        eventually(lambda: sidecar.ledger.caught_up, PATIENCE_SECONDS)
        rate, stats = source.backlog / (time.perf_counter() - began), sidecar.model.stats()
        while not (values := sidecar.metrics.read())["snapshot_duration_seconds"]:
            time.sleep(0.5)
        steady, gap, stopped = max(resident(), source.resident_when_caught_up), source.longest_gap, time.perf_counter()
    return {
        "clicks": source.backlog,
        "users": stats.users,
        "items": stats.items,
        "clicks a second": rate,
        "steady memory, GiB": steady / GIB,
        "peak memory, GiB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / GIB,
        "longest ingestion pause in a snapshot, s": gap,
        "snapshot published while ingesting, s": values["snapshot_duration_seconds"][()],
        "whole snapshot, GiB": values["snapshot_size_bytes"][()] / GIB,
        "index recall at 20": values["index_recall_ratio"][()],
        "stop, with a last snapshot, s": time.perf_counter() - stopped,
    }


def reopen(state: str) -> dict[str, object]:
    """The first open also loads compiled code; a reader that follows pays only the second's price."""
    figures = {}
    for label in ("first `Snapshot.open` and answer, s", "each later one, s"):
        began = time.perf_counter()
        Snapshot.open(state, follow=None).recommend("user-1")
        figures[label] = time.perf_counter() - began
    return figures


def known_users(size: float) -> tuple[np.ndarray, int]:
    """Gives users from all over the backlog, and its last time."""
    shop, count = backlog(size)
    users = []
    while shop.clicked < count:
        clicks = shop.clicks(BATCH)
        users += clicks.users.to_pylist()[::20]
    return np.unique(users), int(clicks.times[-1])


def files_on_disk(folder: Path) -> dict[tuple[int, int], int]:
    """Sizes by inode and time of writing, so that a hard link does not count as a new file."""
    found = (path.stat() for path in folder.glob("snapshots/*/*"))
    return {(status.st_ino, status.st_mtime_ns): status.st_size for status in found}


def increments(size: float, state: str, rounds: int) -> list[tuple]:
    """Restarts on the state, and takes a snapshot after each round of visits. Bytes include pruning's copies.

    New visitors touch only the active items. Returning ones also train the items of their earlier visits.
    """
    folders = Path(state), Path(state, "published")
    (users, now), random, rows = known_users(size), np.random.default_rng(0), []
    items = np.array(pa.ipc.open_file(max(folders[0].glob("snapshots/*/items.arrow"))).read_all()["id"].to_pylist())
    settings = {"snapshot.publish": str(folders[1]), "snapshot.keep_hours": 1e6}
    with trainer(folders[0], settings) as live:
        live.state.publish()
        place = CountingFolder(folders[1])
        replica, stats = Snapshot(place), live.model.stats()
        for kind, number in product(("new", "returning"), range(1, rounds + 1)):
            chosen = random.choice(users, round(ACTIVE_USERS * stats.users), replace=False)
            visitors = np.repeat(np.char.add(chosen, f"-{number}") if kind == "new" else chosen, VISIT_LENGTH)
            active = random.choice(items, round(ACTIVE_ITEMS * stats.items), replace=False)
            live.model.learn(visitors.tolist(), random.choice(active, len(visitors)).tolist(), [now] * len(visitors))
            before, began = [files_on_disk(folder) for folder in folders], time.perf_counter()
            live.state.save(live.learner.checkpoint(), live.model.use_index)
            seconds = time.perf_counter() - began
            live.state.publish()
            live.state.prune()
            written, published = (
                sum(size for file, size in files_on_disk(folder).items() if file not in old)
                for folder, old in zip(folders, before, strict=True)
            )
            place.sizes.clear()
            replica.refresh()
            began = time.perf_counter()
            Snapshot.open(state, follow=None).recommend("user-1")
            sizes = live.state.saved.new_size, written, published, sum(place.sizes)
            rows.append(
                (f"{kind} visitors, {number}", *(each / MIB for each in sizes), seconds, time.perf_counter() - began)
            )
    return rows


def churn(events: int, state: str) -> list[tuple[int, int, int, float]]:
    free_large_blocks_at_once()
    shop = Shop(users=10**9, items=20_000, visit_length=3, item_life=200_000)
    limits = {"model.max_users": 100_000, "model.max_items": 30_000, "snapshot.every": 2}
    sidecar, rows = Sidecar("simulated", state, local_settings(limits)), []
    with patch("stream_rec.runtime.feed.open_source", lambda _: EndlessSource(shop, 0)), running(sidecar):
        for fifth in range(1, 6):
            highest = 0
            while sidecar.ledger.accepted < events * fifth // 5:
                highest = max(highest, resident())
                time.sleep(0.05)
            stats = sidecar.model.stats()
            rows.append((stats.events, stats.new_users, stats.new_items, highest / GIB))
    return rows


def in_own_process(work, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def measure(size: float, folder: str | None, rounds: int) -> tuple[dict[str, object], list[tuple]]:
    with tempfile.TemporaryDirectory(dir=folder) as state:
        figures = in_own_process(train, size, state) | in_own_process(reopen, state)
        later = in_own_process(increments, size, state, rounds) if rounds else []
        broker = EmbeddedBroker()
        figures["restart to first answer, s"] = seconds_to_first_answer(broker.url(broker.create_topic()), state)
        return figures, later


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=float, nargs="*", default=[0.1])
    parser.add_argument("--rounds", type=int, default=4, help="later snapshots for each kind of visitor")
    parser.add_argument("--churn-events", type=int, default=10_000_000, help="0 leaves the last table out")
    parser.add_argument("--folder", help="where to put the state; size 1 needs about 25 GB")
    arguments = parser.parse_args()
    fit_thread_pools()
    measured = {size: measure(size, arguments.folder, arguments.rounds) for size in arguments.size}
    if columns := [figures for figures, _ in measured.values()]:
        rows = [(label, *(column[label] for column in columns)) for label in columns[0]]
        print_table(["simulated", *(f"size {size:g}" for size in arguments.size)], rows)
    for size, (_, later) in measured.items():
        if later:
            print()
            headings = ["new, MiB", "written, MiB", "published, MiB", "fetched, MiB", "save, s", "open and answer, s"]
            print_table([f"later snapshot, size {size:g}", *headings], later)
    if arguments.churn_events:
        with tempfile.TemporaryDirectory(dir=arguments.folder) as state:
            rows = in_own_process(churn, arguments.churn_events, state)
        print()
        print_table(["clicks", "users seen", "items seen", "highest memory since the row before, GiB"], rows)


if __name__ == "__main__":
    main()
