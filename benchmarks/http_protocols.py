"""The server's CPU time for one request, with our subclass of uvicorn's protocol and with uvicorn's own two."""

import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from unittest.mock import patch

from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from benchmarks.http_load import paced
from benchmarks.timing import alternate, print_table
from stream_rec.http.connection import BoundedProtocol
from tests.support.serving import serving, small_model

REQUESTS, CONNECTIONS, ROUNDS = 10_000, 32, 7
SECONDS = 0.01
"""All requests fall due within this time, so each connection asks again as soon as it is answered."""
PROTOCOLS = {
    "ours": BoundedProtocol,
    "h11": lambda _, **arguments: H11Protocol(**arguments),
    "httptools": lambda _, **arguments: HttpToolsProtocol(**arguments),
}


def cpu_microseconds(protocol, model, client: ProcessPoolExecutor, paths: Path) -> float:
    with patch("stream_rec.http.port.BoundedProtocol", protocol), serving(lambda: model, max_wait_ms=60_000) as server:
        port, began = int(server.address.rpartition(":")[2]), time.process_time()
        result = client.submit(paced, port, paths, SECONDS, REQUESTS / SECONDS, CONNECTIONS).result()
        assert not result.refused
        return (time.process_time() - began) / REQUESTS * 1e6


def main() -> None:
    model = small_model()
    model.recommend("user-1")
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as client,
    ):
        paths = Path(folder, "paths")
        paths.write_text("".join(f"/v1/recommend?user=user-{number}\n" for number in range(300)))
        runs = {name: partial(cpu_microseconds, each, model, client, paths) for name, each in PROTOCOLS.items()}
        print_table(["protocol", "CPU µs a request"], alternate(runs, ROUNDS).items())


if __name__ == "__main__":
    main()
