"""The long form of the fault suite, on simulated clicks and Apache Kafka nodes of its own."""

import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import click

from benchmarks.timing import print_table
from stream_rec.warmup import warm_up
from tests.support.broker_kraft import kraft_broker
from tests.support.faults import disturb_cluster, kill_repeatedly, take_broker_away

HEADER = ["fault", "partitions", "messages", "counts", "histories that differ", "model arrays that differ"]


def row(fault, partitions, comparison):
    """Its cells, and whether it passed. Across partitions, equal times have no one order, so weights may differ."""
    offsets = sum(sum(topic.values()) for topic in comparison.undisturbed.counts["offsets"].values())
    histories, arrays = comparison.differing_histories, comparison.differing_arrays if partitions == 1 else []
    cells = [fault, partitions, offsets, "equal" if comparison.same_counts else "DIFFER"]
    cells.append(f"{len(histories)} of {len(comparison.undisturbed.histories):,}")
    cells.append(f"{len(arrays)} of {len(comparison.undisturbed.arrays)}" if partitions == 1 else "not compared")
    return cells, comparison.same_counts and not histories and not arrays


def killed(partitions, kills, messages_a_kill, seed):
    with kraft_broker() as broker, tempfile.TemporaryDirectory() as folder:
        report = kill_repeatedly(
            broker, Path(folder), partitions=partitions, kills=kills, messages_a_kill=messages_a_kill, seed=seed
        )
    fault = f"{kills} SIGKILLs, {report.half_written} inside a write, resuming from {report.resumed_from} snapshots"
    return [row(fault, partitions, report.comparison)]


def cut_off(seconds, seed):
    with kraft_broker() as broker, tempfile.TemporaryDirectory() as folder:
        runs = take_broker_away(broker, Path(folder), seconds=seconds, messages=200_000, abruptly=True, seed=seed)
    fault = f"broker killed, away for {seconds} s"
    return [row(fault, 1, runs[0]), row(f"{fault}, sidecar restarted meanwhile", 1, runs[1])]


def on_three_nodes(kills, rolling_restarts, messages_a_fault, seed):
    rows, faults = [], {"kills": kills, "rolling_restarts": rolling_restarts, "messages_a_fault": messages_a_fault}
    with kraft_broker(nodes=3) as cluster:
        for partitions in (1, 12):
            with tempfile.TemporaryDirectory() as folder:
                comparison = disturb_cluster(cluster, Path(folder), partitions=partitions, seed=seed, **faults)
            fault = f"three nodes, TLS and ACLs: {kills} leaders killed, {rolling_restarts} rolling restarts"
            rows.append(row(fault, partitions, comparison))
    return rows


@click.command(help=__doc__)
@click.option("--kills", default=200, show_default=True, help="For each of the two topics.")
@click.option("--leader-kills", default=12, show_default=True, help="On three nodes, for each of two topics.")
@click.option("--rolling-restarts", default=2, show_default=True, help="Likewise.")
@click.option("--messages-a-kill", default=5000, show_default=True)
@click.option("--away", default=180, show_default=True, help="Seconds without a broker.")
@click.option("--seed", default=0, show_default=True)
def main(kills, leader_kills, rolling_restarts, messages_a_kill, away, seed):
    warm_up()  # once, or each sidecar would compile the kernels
    with ProcessPoolExecutor(3, get_context("spawn")) as pool:
        jobs = [pool.submit(killed, partitions, kills, messages_a_kill, seed) for partitions in (1, 12)]
        jobs.append(pool.submit(cut_off, away, seed))
        rows = [row for job in jobs for row in job.result()]
    rows += on_three_nodes(leader_kills, rolling_restarts, messages_a_kill, seed)
    print_table(HEADER, [cells for cells, _ in rows])
    sys.exit(not all(passed for _, passed in rows))


if __name__ == "__main__":
    main()
