"""Timing that every benchmark shares: alternating runs, medians and a markdown table."""

import compileall
import statistics
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path


def seconds(work: Callable[[], object], clock: Callable[[], float] = time.perf_counter) -> float:
    began = clock()
    work()
    return clock() - began


def alternate(contenders: Mapping[str, Callable[[], float]], rounds: int = 3) -> dict[str, float]:
    """The median of what each contender returns. They take turns, so that a noisy minute hurts them all alike.

    A contender does its own set-up and returns its own figure (seconds, or a rate), as in `lambda: seconds(work)`.
    """
    figures: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, contender in contenders.items():
            figures[name].append(contender())
    return {name: statistics.median(runs) for name, runs in figures.items()}


def cache_bytecode() -> None:
    """As pip does on installing. A checkout that Python may not write to would be compiled again at every start."""
    for package in ("stream_rec", "consumers"):
        compileall.compile_dir(Path(__file__).parent.parent / package, quiet=1)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Numbers get thousands separators, or three significant digits if they are small."""
    print("| " + " | ".join(header) + " |")
    print("|" + "---|" * len(header))
    for row in rows:
        print("| " + " | ".join(map(_cell, row)) + " |", flush=True)


def _cell(value: object) -> str:
    if isinstance(value, float) and abs(value) < 100:
        return f"{value:.3g}"
    return f"{value:,.0f}" if isinstance(value, int | float) else str(value)
