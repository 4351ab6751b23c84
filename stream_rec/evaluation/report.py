"""Runs models and baselines on the same questions, and gives the result as a table or as JSON."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import compress
from multiprocessing.pool import ThreadPool
from typing import Self

import msgspec
from tqdm import tqdm

from stream_rec.evaluation.baselines import baselines
from stream_rec.evaluation.log import Log
from stream_rec.evaluation.questions import Questions
from stream_rec.evaluation.replay import replay
from stream_rec.evaluation.scores import Estimate, Ranked, Scores, score
from stream_rec.settings.model import ModelSettings


@dataclass(frozen=True)
class Report:
    log: Log
    questions: Questions
    outcomes: dict[str, list[Ranked]]
    """By contestant, one for each question."""

    @classmethod
    def run(
        cls, log: Log, questions: Questions, models: Mapping[str, ModelSettings], snapshot_every: float | None = None
    ) -> Self:
        """Shows progress on a terminal. The baselines run on a second core, in a thread that no exit waits for."""
        outcomes = {}
        total = int(questions.clicks[-1]) * len(models)
        with (
            ThreadPool(1) as pool,
            tqdm(total=total, unit=" events", unit_scale=True, disable=None, leave=False) as bar,
        ):
            of_baselines = pool.apply_async(baselines, (log, questions))
            for name, settings in models.items():
                bar.set_description(name)
                for reader, answers in replay(log, questions, settings, snapshot_every, bar.update).items():
                    outcomes[f"{name}, {reader}" if reader else name] = answers
            bar.set_description("tuning the baselines")
            return cls(log, questions, outcomes | of_baselines.get())

    def scores(self) -> dict[str, dict[str, Scores]]:
        """By segment, then by contestant."""
        users = self.log.clicks.users[self.questions.clicks]
        return {
            segment: {
                name: score(list(compress(outcomes, chosen)), len(self.log.item_ids), users[chosen])
                for name, outcomes in self.outcomes.items()
            }
            for segment, chosen in self.questions.segments(self.log).items()
        }

    def json(self) -> str:
        """A figure that cannot be known is null."""
        sizes = {"clicks": len(self.log), "users": len(self.log.user_ids), "items": len(self.log.item_ids)}
        return msgspec.json.encode(sizes | {"k": self.questions.k, "scores": self.scores()}).decode()

    def table(self) -> str:
        log, k = self.log, self.questions.k
        lines = [f"{len(log):,} clicks, {len(log.user_ids):,} users, {len(log.item_ids):,} items; ± one standard error"]
        width = max(36, *(len(name) + 4 for name in self.outcomes))
        for segment, contestants in self.scores().items():
            if asked := next(iter(contestants.values())).questions:
                heading = f"{segment} ({asked:,} questions)"
                lines += ["", f"{heading:{width}}{f'hit@{k}':16}{f'MRR@{k}':16}{f'nDCG@{k}':16}coverage"]
                for name, scores in contestants.items():
                    cells = "".join(f"{_cell(each):16}" for each in (scores.hit_rate, scores.mrr, scores.ndcg))
                    lines.append(f"{'  ' + name:{width}}{cells}{scores.coverage:.3f}")
        return "\n".join(lines)


def _cell(estimate: Estimate) -> str:
    return f"{estimate.value:.3f}" + ("" if math.isnan(estimate.error) else f" ± {estimate.error:.3f}")
