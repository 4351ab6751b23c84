"""Start-up and idle cost of the real command, with compiled code cached: `python -m benchmarks.startup`."""

import argparse
import subprocess
import sys
import tempfile
import time

import psutil

from benchmarks.timing import alternate, cache_bytecode, print_table, seconds
from stream_rec.simulator import Shop
from tests.support.broker_choice import open_broker
from tests.support.service import Command, get, messages


def seconds_to_first_answer(url: str, state: str) -> float:
    """From starting the process until /readyz passes and a recommendation has come back."""
    began = time.perf_counter()
    with Command("run", url, "--state", state) as command:
        get(command.wait_ready().address, "/v1/recommend", user="user-1").raise_for_status()
        return time.perf_counter() - began


def seconds_to_print(*arguments: str) -> float:
    command = [sys.executable, "-m", "stream_rec", *arguments]
    return seconds(lambda: subprocess.run(command, check=True, capture_output=True))


def idle_percent(period: float, *arguments: str) -> float:
    with Command(*arguments) as command:
        process = psutil.Process(command.wait_ready().process.pid)
        time.sleep(2)
        return process.cpu_percent(period)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--idle-seconds", type=float, default=20)
    arguments = parser.parse_args()
    cache_bytecode()
    with open_broker() as broker, tempfile.TemporaryDirectory() as state:
        topic = broker.create_topic(12)
        broker.produce(topic, messages(Shop().clicks(50_000)))
        url = broker.url(topic)
        with Command("run", url, "--state", state, "--until-end") as first:
            assert first.process.wait() == 0, first.log()
        seconds_to_first_answer(url, state)  # compiles what a restart needs
        timed = {
            "`--help`, s": lambda: seconds_to_print("--help"),
            "`run` to ready and a first answer, s": lambda: seconds_to_first_answer(url, state),
            "`recommend`, s": lambda: seconds_to_print("recommend", state, "--user", "user-1"),
            "`inspect`, s": lambda: seconds_to_print("inspect", state),
        }
        rows = list(alternate(timed, arguments.rounds).items())
        rows.append(("idle `run`, % of a core", idle_percent(arguments.idle_seconds, "run", url, "--state", state)))
        rows.append(
            ("idle `serve`, % of a core", idle_percent(arguments.idle_seconds, "serve", state, "--source", url))
        )
    print_table(["12 partitions, a small simulated model", ""], rows)


if __name__ == "__main__":
    main()
