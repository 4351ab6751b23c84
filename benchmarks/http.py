"""GET /v1/recommend beside FastAPI + uvicorn, and its latency alone and during ingestion. Needs Linux, wrk and Java.

Each server has one core and the load comes from another. Without --log, the clicks are simulated.
"""

import argparse
import os
import pickle
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from urllib.parse import quote

import duckdb
import faiss
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.http_load import flood, paced
from benchmarks.http_peers import Faiss, Implicit, recall_of, stock_index
from benchmarks.timing import alternate, print_table
from stream_rec import Snapshot
from stream_rec.simulator import Shop
from tests.support.broker import eventually, free_ports
from tests.support.broker_kraft import kraft_broker
from tests.support.click_logs import write_log
from tests.support.service import metric
from tests.support.serving import status_of

OURS = "stream-rec serve"
CORES = sorted(os.sched_getaffinity(0))
USERS = 5000


@contextmanager
def server(arguments, port, paths, cores):
    one_thread = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    with (paths.parent / "servers.log").open("a") as log:
        pinned = ["taskset", "--cpu-list", ",".join(map(str, cores)), sys.executable, "-m", *map(str, arguments)]
        process = subprocess.Popen(pinned, env=os.environ | one_thread, stderr=log)
    try:
        path = paths.read_text().split()[0]
        eventually(lambda: process.poll() is not None or status_of(f"127.0.0.1:{port}", path) == 200, 300)
        assert process.poll() is None, (paths.parent / "servers.log").read_text()
        yield
    finally:
        process.kill()
        process.wait()


def ports_flags(port, metrics_port=0):
    return f"--listen=127.0.0.1:{port}", f"--metrics-listen=127.0.0.1:{metrics_port}"


def faiss_peers(state, snapshot, users):
    """Over our own item vectors: in an index made the usual way, and in our very index file."""
    ours = faiss.read_index(str(max(state.rglob("*.faiss"))))
    lists = faiss.extract_index_ivf(ours).invlists
    cells = [(cell, size) for cell in range(lists.nlist) if (size := lists.list_size(cell))]
    rows = np.concatenate([faiss.rev_swig_ptr(lists.get_ids(cell), size) for cell, size in cells])
    codes = np.concatenate([faiss.rev_swig_ptr(lists.get_codes(cell), size * lists.code_size) for cell, size in cells])
    vectors = codes.view(np.float32).reshape(len(rows), ours.d)
    queries = np.array([snapshot.user_vector(user) for user in users])
    padded = np.pad(queries, ((0, 0), (0, 1)))
    best = rows[faiss.knn(queries[:500], vectors, 20, faiss.METRIC_INNER_PRODUCT)[1]]
    recall = recall_of(ours, queries[:500], best)
    stock = stock_index(vectors, rows, padded[:500], best, recall)
    items, seen = item_ids(state), {user: set(snapshot.history(user)) for user in users}
    return {
        f"FastAPI, FAISS IVF{stock.nlist} at recall {recall_of(stock, padded[:500], best):.3f}": Faiss(
            stock, items, dict(zip(users, padded[:, None], strict=True)), seen
        ),
        f"FastAPI, our index file (recall {recall:.3f})": Faiss(
            ours, items, dict(zip(users, queries[:, None], strict=True)), seen
        ),
    }


def item_ids(state):
    return pa.ipc.open_file(max(state.rglob("items.arrow"))).read_all()["id"].to_pylist()


def compare(state, peers, paths, seconds, rounds):
    """Prints each server's peak rate and its p99 at half of that; gives our peak."""
    ports = dict(zip([OURS, *peers], free_ports(1 + len(peers)), strict=True))
    with ExitStack() as stack:
        for name, port in ports.items():
            arguments = ["stream_rec", "serve", state, *ports_flags(port)]
            if name in peers:
                arguments = ["benchmarks.http_peers", pickled := state.parent / f"{port}.pickle", port]
                pickled.write_bytes(pickle.dumps(peers.pop(name)))
            stack.enter_context(server(arguments, port, paths, CORES[:1]))
            flood(port, paths, 1)
        os.sched_setaffinity(0, CORES[1:])
        stack.callback(os.sched_setaffinity, 0, CORES)

        def each(measure):
            return alternate({name: partial(measure, name) for name in ports}, rounds)

        peaks = each(lambda name: flood(ports[name], paths, seconds).rate)
        p99s = each(lambda name: paced(ports[name], paths, seconds, peaks[name] / 2).p99_ms)
    rows = [(name, peak, peaks[OURS] / peak, p99s[name]) for name, peak in peaks.items()]
    print_table(["server, one core", "requests/s", "ours / it", "p99 ms at half of its peak"], rows)
    return peaks[OURS]


def backlog(broker, log, events):
    """A topic of more laps of the log, each later and by new users."""
    laps = duckdb.execute(
        """SELECT json_object('user_id', user_id || '/' || lap, 'item_id', item_id, 'timestamp', later)
        FROM (SELECT *, timestamp + lap * (max(timestamp) OVER () - min(timestamp) OVER ()) AS later
              FROM read_parquet($log), range(1, $laps + 1) laps(lap) ORDER BY later LIMIT $events)""",
        {"log": str(log), "laps": -(-events // pq.read_metadata(log).num_rows), "events": events},
    )
    topic = broker.create_topic()
    while rows := laps.fetchmany(1_000_000):
        broker.produce(topic, [text for (text,) in rows])
    return broker.url(topic)


def while_ingesting(source, events, state, paths, seconds, peak):
    """The trainer goes on from the same model. Nothing is pinned, and the broker runs on the same cores."""
    port, metrics_port = free_ports(2)
    accepted = partial(metric, f"127.0.0.1:{metrics_port}", "events_total")
    loads = {
        "none": lambda: time.sleep(seconds) or ("", "", ""),
        "a tenth of the peak": partial(paced, port, paths, seconds, peak / 10),
        "half of the peak": partial(paced, port, paths, seconds, peak / 2),
        "overload, 1,000 connections": partial(flood, port, paths, seconds, 1000),
    }
    rows = []
    arguments = ["stream_rec", "run", source, "--start=earliest", "--state", state, *ports_flags(port, metrics_port)]
    with server(arguments, port, paths, CORES):
        eventually(lambda: accepted() > 100_000, 300)
        for name, load in loads.items():
            before, began = accepted(), time.perf_counter()
            result = load()
            if (after := accepted()) >= events:
                raise SystemExit("ingestion ended before the measurement did; raise --ingest")
            rows.append((name, *result, (after - before) / (time.perf_counter() - began)))
    print_table(["load on `stream-rec run`", "answers/s", "share refused", "p99 ms", "events learnt/s"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--log", type=Path, help="Parquet, with user_id, item_id and timestamp")
    parser.add_argument("--items", type=int, default=46_000, help="of the simulated shop")
    parser.add_argument("--events", type=int, default=2_000_000, help="of the simulated shop")
    parser.add_argument("--peer", choices=["implicit", "faiss"], default="implicit")
    parser.add_argument("--seconds", type=int, default=3, help="of each measurement")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--ingest", type=int, default=8_000_000, help="events to have ready for ingestion; 0 skips it")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        state, paths, log = Path(folder, "state"), Path(folder, "paths.txt"), options.log
        if log is None:
            log = Path(folder, "log.parquet")
            write_log(log, Shop(0, users=options.events // 20, items=options.items), options.events)
        train = [sys.executable, "-m", "stream_rec", "run", log, "--state", state, *ports_flags(0)]
        subprocess.run(train, check=True, stderr=subprocess.DEVNULL)
        clicks, snapshot = pq.read_table(log), Snapshot.open(state, follow=None)
        everyone = pc.unique(clicks["user_id"])
        users = everyone.take(np.random.default_rng(0).permutation(len(everyone))[:USERS]).to_pylist()
        paths.write_text("".join(f"/v1/recommend?user={quote(user)}&k=20\n" for user in users))
        print(f"{snapshot.manifest.items:,} items, from {options.log.name if options.log else 'simulated clicks'}\n")
        if options.peer == "implicit":
            peers = {"FastAPI, implicit": Implicit(clicks, len(snapshot.user_vector(users[0])) - 1)}
        else:
            peers = faiss_peers(state, snapshot, users)
        peak = compare(state, peers, paths, options.seconds, options.rounds)
        if options.ingest:
            print()
            with kraft_broker() as broker:
                source = backlog(broker, log, options.ingest)
                while_ingesting(source, options.ingest, state, paths, options.seconds, peak)


if __name__ == "__main__":
    main()
