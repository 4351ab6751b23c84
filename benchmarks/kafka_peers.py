"""What benchmarks/kafka.py sets beside us. Each is a process: python -m benchmarks.kafka_peers PEER JOB_AS_JSON"""

import gc
import io
import json
import sys
from array import array
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import msgspec
from confluent_kafka import Consumer, Message, TopicPartition

FIT_EVERY = 250_000
"""`fit_partial` scans every embedding on each call, so it is given many events at a time."""


class Click(msgspec.Struct, gc=False):
    user_id: str
    item_id: str


def batches(job):
    """With the collector off, and without the client's pauses: on a full queue, and to look up the first offsets."""
    gc.disable()
    tuning = {"enable.auto.commit": False, "fetch.queue.backoff.ms": 5, "fetch.max.bytes": 2 << 20}
    consumer = Consumer({"bootstrap.servers": job["address"], "group.id": "peer"} | tuning)
    consumer.assign([TopicPartition(job["topic"], number, 0) for number in range(job["partitions"])])
    left = job["messages"]
    while left:
        messages = consumer.consume(min(8192, left), 0.01)
        left -= len(messages)
        yield messages, not left


def consume(job):
    for _ in batches(job):
        pass


def fastavro(job):
    from fastavro import parse_schema, schemaless_reader

    schema = parse_schema(job["schema"])
    for messages, _ in batches(job):
        for message in messages:
            schemaless_reader(io.BytesIO(message.value()[5:]), schema)


def lightfm(job, overlapped=False):
    """Its tables cannot grow, so it is told how many users and items will come.

    `overlapped`, it goes on consuming while the last events are fitted.
    """
    import numpy as np
    from lightfm import LightFM
    from scipy.sparse import coo_matrix

    model, decoder = LightFM(no_components=64, loss="warp", max_sampled=16), msgspec.json.Decoder(Click)
    users, items, rows, columns = {}, {}, array("i"), array("i")
    trainer, fitting = ThreadPoolExecutor(1), None
    for messages, last in batches(job):
        clicks = decoder.decode_lines(b"\n".join(map(Message.value, messages)))
        rows.extend([users.setdefault(click.user_id, len(users)) for click in clicks])
        columns.extend([items.setdefault(click.item_id, len(items)) for click in clicks])
        if last or len(rows) >= FIT_EVERY:
            cells = np.ones(len(rows), np.float32), (np.asarray(rows), np.asarray(columns))
            matrix = coo_matrix(cells, (job["users"], job["items"]))
            if fitting:
                fitting.result()
            fitting = trainer.submit(model.fit_partial, matrix, num_threads=job["threads"])
            if last or not overlapped:
                fitting.result()
            rows, columns = array("i"), array("i")
    np.savez(Path(job["folder"], "model"), model.user_embeddings, model.item_embeddings, model.item_biases)
    Path(job["folder"], "ids.json").write_bytes(msgspec.json.encode([list(users), list(items)]))


if __name__ == "__main__":
    peers = {
        "consume": consume,
        "fastavro": fastavro,
        "lightfm": lightfm,
        "overlapped": partial(lightfm, overlapped=True),
    }
    peers[sys.argv[1]](json.loads(sys.argv[2]))
