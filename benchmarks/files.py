"""From a file to a snapshot through `stream-rec run`, beside `Recommender.learn` of the same clicks in memory."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

import click
import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.timing import alternate, cache_bytecode, print_table, seconds
from stream_rec import Recommender
from stream_rec.settings.source import SourceSettings
from stream_rec.simulator import Shop
from stream_rec.source import Reading, open_source
from tests.support.click_logs import write_log

FORMS = {
    "Parquet": ("clicks.parquet", ""),
    "CSV": ("clicks.csv", ""),
    "JSON Lines": ("clicks.jsonl", ""),
    "Parquet, shuffled": ("shuffled.parquet", "ORDER BY hash(user_id, item_id)"),
}


def learn(clicks: pa.Table) -> float:
    model = Recommender(effort="fast")
    return seconds(lambda: model.learn(clicks["user_id"], clicks["item_id"], clicks["timestamp"]))


def read(path: Path) -> float:
    def drain() -> None:
        with closing(open_source(Reading(str(path), SourceSettings()))) as source:
            while not source.finished:
                source.poll(1)

    return seconds(drain)


def run(path: Path, events: int) -> float:
    """The whole process, from its start to its exit."""
    command = [sys.executable, "-m", "stream_rec"]
    with tempfile.TemporaryDirectory() as state:
        ports = ["--listen", "127.0.0.1:0", "--metrics-listen", "127.0.0.1:0"]
        arguments = [*command, "run", str(path), "--state", state, "--set=model.effort=fast", *ports]
        took = seconds(lambda: subprocess.run(arguments, check=True, capture_output=True))
        assert json.loads(subprocess.check_output([*command, "inspect", state, "--json"]))["events"] == events
    return took


@click.command(help=__doc__)
@click.option("--log", type=click.Path(exists=True, path_type=Path), help="Parquet; default: simulated clicks.")
@click.option("--events", type=int, help="Default: the whole log, or 3 million simulated clicks.")
@click.option("--rounds", default=3, show_default=True)
@click.option("--form", "forms", multiple=True, type=click.Choice([*FORMS]), default=[*FORMS], help="Default: all.")
def main(log: Path | None, events: int | None, rounds: int, forms: list[str]) -> None:
    cache_bytecode()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        if log is None:
            events = events or 3_000_000
            write_log(log := folder / "simulated.parquet", Shop(0, users=max(1, events // 20)), events)
        clicks = pq.read_table(log).slice(0, events)
        pq.write_table(clicks.slice(0, 100), tiny := folder / "tiny.parquet")
        run(tiny, 100)  # compiles the kernels, if need be
        learn(clicks.slice(0, 100))
        contenders: dict[str, Callable[[], float]] = {"learn": partial(learn, clicks), "idle": partial(run, tiny, 100)}
        for form in forms:
            name, order = FORMS[form]
            duckdb.execute(f"COPY (FROM clicks {order}) TO ?", [str(folder / name)])
            contenders[form] = partial(run, folder / name, len(clicks))
            contenders[f"read {form}"] = partial(read, folder / name)
        took = alternate(contenders, rounds)
    print(f"{len(clicks):,} events. `learn`: {len(clicks) / took['learn']:,.0f} a second.", end=" ")
    print(f"Start-up and exit, as a run of 100 events: {took['idle']:.2f} s.\n")
    print_table(
        ["file", "rows read a second", "seconds to snapshot", "share of `learn`'s rate", "share without start-up"],
        [
            [
                form,
                len(clicks) / took[f"read {form}"],
                took[form],
                took["learn"] / took[form],
                took["learn"] / (took[form] - took["idle"]),
            ]
            for form in forms
        ],
    )


if __name__ == "__main__":
    main()
