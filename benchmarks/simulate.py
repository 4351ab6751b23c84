"""Writes a simulated click log: `python -m benchmarks.simulate OUT.parquet --items 1000000 --events 10000000`."""

import argparse
from pathlib import Path

from stream_rec.simulator import Shop
from tests.support.click_logs import write_log


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--items", type=int, default=20_000, help="on sale at one moment; not all get a click")
    parser.add_argument("--users", type=int, help="default: one for every 20 events")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    shop = Shop(arguments.seed, users=arguments.users or max(1, arguments.events // 20), items=arguments.items)
    write_log(arguments.out, shop, arguments.events)


if __name__ == "__main__":
    main()
