"""From Apache Kafka to a published snapshot with `stream-rec run --until-end`, beside a LightFM consumer.

Every contender is a process, timed from its start to its exit, and shares the cores with the broker.
"""

import json
import subprocess
import sys
import tempfile
import time
from functools import partial
from itertools import starmap
from pathlib import Path

import click
import faiss

from benchmarks.decode import clicks, flat, segment
from benchmarks.timing import alternate, cache_bytecode, print_table, seconds
from stream_rec.process.limits import cpu_limit
from tests.support.avro_clicks import AVRO, avro
from tests.support.broker_kraft import kraft_broker
from tests.support.faults import ask
from tests.support.registry import running_registry
from tests.support.service import Command

PARTITIONS = 12
FEW = 1000
"""A run on this many messages shows what start-up and exit cost."""
WRITERS = {"flat": flat, "segment": segment, "avro": avro}
OURS = {"flat": "stream-rec, flat JSON", "segment": "stream-rec, Segment JSON", "avro": "stream-rec, Avro"}
PEERS = {
    "flat": {
        "consume + msgspec + dict + LightFM WARP": "lightfm",
        "the same, consuming while it fits": "overlapped",
        "consume only": "consume",
    },
    "segment": {"consume only, Segment JSON": "consume"},
    "avro": {"consume + fastavro only": "fastavro"},
}


class Topic:
    def __init__(self, broker, rows, write):
        self.name = broker.create_topic(PARTITIONS)
        self.url, self.rows = broker.url(self.name), rows
        users, items, _ = zip(*rows, strict=True)
        broker.produce(self.name, starmap(write, rows), keys=users)
        self._job = {"address": broker.address, "topic": self.name, "partitions": PARTITIONS, "messages": len(rows)}
        self._job |= {"users": len(set(users)), "items": len(set(items)), "threads": cpu_limit(), "schema": AVRO}

    def time_peer(self, peer):
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, "-m", "benchmarks.kafka_peers", peer, json.dumps(self._job | {"folder": folder})]
            return seconds(partial(subprocess.run, command, check=True))

    def time_ours(self, options):
        with tempfile.TemporaryDirectory() as state:
            began = time.perf_counter()
            with Command("run", self.url, "--state", state, "--until-end", "--set=model.effort=fast", *options) as run:
                assert run.process.wait() == 0, run.log()
                took = time.perf_counter() - began
            self._check(state)
        return took

    def _check(self, state):
        """The snapshot counts every message, answers in another process, and its index is plain FAISS."""
        report = ask("inspect", state)
        assert report["events"] == len(self.rows), report
        assert len(ask("recommend", state, "--user", self.rows[-1][0], "-k", "5")["items"]) == 5
        assert faiss.read_index(str(max(Path(state).glob("snapshots/*/*.faiss")))).ntotal > 0


def contenders(broker, rows, formats, registry):
    options = {"segment": ["--set=source.mapping.preset=segment"], "avro": [f"--set=source.registry.url={registry}"]}
    found = {}
    for name in formats:
        topic = Topic(broker, rows, WRITERS[name])
        found[OURS[name]] = partial(topic.time_ours, options.get(name, []))
        found |= {label: partial(topic.time_peer, peer) for label, peer in PEERS[name].items()}
    return found


@click.command(help=__doc__)
@click.option("--log", type=click.Path(exists=True, path_type=Path), help="Parquet; default: simulated clicks.")
@click.option("--messages", type=int, help="Default: the whole log, or a million simulated clicks.")
@click.option("--format", "formats", type=click.Choice(list(WRITERS)), multiple=True, default=list(WRITERS))
@click.option("--rounds", default=3, show_default=True)
def main(log, messages, formats, rounds):
    cache_bytecode()
    rows = clicks(log, messages or (None if log else 1_000_000))
    with kraft_broker() as broker, running_registry() as registry:
        registry.add("clicks-value", {"schema": json.dumps(AVRO)})
        few = contenders(broker, rows[:FEW], formats, registry.url)
        few[OURS[formats[0]]]()  # compiles the kernels if they are not cached
        overheads = alternate(few, 1)
        took = alternate(contenders(broker, rows, formats, registry.url), rounds)
    ours = took[OURS[formats[0]]]
    print_table(
        ["path", "seconds", "messages a second", "of the first row", "seconds of start-up", "a second without it"],
        (
            [name, wall, len(rows) / wall, ours / wall, overheads[name], len(rows) / max(wall - overheads[name], 1e-3)]
            for name, wall in took.items()
        ),
    )
    print(f"\nEvery snapshot counted exactly {len(rows):,} events, answered another process and opened with FAISS.")


if __name__ == "__main__":
    main()
