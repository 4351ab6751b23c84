"""Tests the papers' claims about negative sampling on the logs given: prints a table and draws docs/claims.md's plots.

Every hit rate is test-then-train. A gain is paired by question, and is followed by its standard error.
"""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks.claims_plots import UNCORRECTED, draw
from benchmarks.claims_runs import BPR, DEFAULT, FULL, MIXTURES, NEGATIVES, SAMPLERS, Method, Trial
from benchmarks.timing import print_table
from stream_rec.evaluation.scores import Estimate

Row = tuple[str, Callable[[Trial], str]]


def _spelt(gain: Estimate) -> str:
    return f"{gain.value:+.3f} ± {gain.error:.3f}"


def _hit_rate(method: Method, trial: Trial) -> str:
    return f"{trial.hit_rate(method):.3f}"


def _hit_rate_and_cost(method: Method, trial: Trial) -> str:
    return f"{_hit_rate(method, trial)} ({trial.cost(method) / trial.cost(DEFAULT):.1f}x)"


def _gain(method: Method, over: Method, trial: Trial) -> str:
    return _spelt(trial.gain(trial.hits(method), trial.hits(over)))


def _gain_at_equal_cost(method: Method, over: Method, trial: Trial) -> str:
    return _spelt(trial.gain(trial.hits(method), trial.hits_at_cost(over, trial.cost(method))))


def _last_gradient(method: Method, trial: Trial) -> str:
    return f"{trial.gradient_sizes(method)[1][-3:].mean():.3f}"


def rows() -> Iterator[Row]:
    yield "clicks", lambda trial: f"{len(trial.log):,}"
    yield "items", lambda trial: f"{len(trial.log.item_ids):,}"
    for name, method in BPR.items():
        yield f"BPR, {name}: gradient at the end", partial(_last_gradient, method)
        yield f"BPR, {name}: hit rate", partial(_hit_rate, method)
    for name, method in SAMPLERS.items():
        yield f"{name}: hit rate (CPU time against mixed)", partial(_hit_rate_and_cost, method)
    blended = DEFAULT._replace(blend=True)
    yield "mixed, with the reranker: hit rate (CPU time against mixed)", partial(_hit_rate_and_cost, blended)
    for name, method in [*((name, SAMPLERS[name]) for name in UNCORRECTED), ("mixed, with the reranker", blended)]:
        yield f"gain from the correction: {name}", partial(_gain, method, method._replace(corrected=False))
    yield "full softmax: hit rate", partial(_hit_rate, FULL)
    for name in ("mixed", "uniform"):
        for count in NEGATIVES:
            yield f"{count} {name} over full softmax", partial(_gain, SAMPLERS[name]._replace(negatives=count), FULL)
    for blend, suffix in ((False, ""), (True, ", with the reranker")):
        pair = (MIXTURES[name]._replace(negatives=4, blend=blend) for name in ("adaptive + uniform", "uniform"))
        yield f"2 adaptive + 2 uniform over 4 uniform{suffix}", partial(_gain, *pair)
    for name in ("popularity", "popularity + uniform"):
        yield f"mixed over {name}, 16 negatives each", partial(_gain, DEFAULT, MIXTURES[name])
        yield f"mixed over {name}, equal CPU time", partial(_gain_at_equal_cost, DEFAULT, MIXTURES[name])
    without = MIXTURES["popularity + uniform"]._replace(blend=True)
    yield "mixed over popularity + uniform, 16 negatives each, with the reranker", partial(_gain, blended, without)


def report(trials: list[Trial], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with threadpool_limits(1):
        print_table(["", *(trial.name for trial in trials)], ([name, *map(cell, trials)] for name, cell in rows()))
        draw(trials, folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--log", type=Path, nargs="+", required=True, help="files with user_id, item_id, timestamp")
    parser.add_argument("--events", type=int, default=200_000, help="only the first so many of each log")
    parser.add_argument("--questions", type=int, default=12_000)
    parser.add_argument("--out", type=Path, default=Path("docs/images"), help="the folder for the plots")
    options = parser.parse_args()
    report([Trial.read(path, options.events, options.questions) for path in options.log], options.out)


if __name__ == "__main__":
    main()
