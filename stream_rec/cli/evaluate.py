"""`stream-rec evaluate`."""

from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import click

from stream_rec.cli.options import json_flag, parse_assignment, with_settings
from stream_rec.errors import InputError

if TYPE_CHECKING:
    from stream_rec.settings.model import ModelSettings
    from stream_rec.settings.root import Settings


@click.command("evaluate")
@click.argument("source", metavar="FILE")
@click.option(
    "--compare",
    "variants",
    multiple=True,
    metavar="KEY=VALUE,...",
    help="Also score the model with these settings changed, such as loss=bpr,sampler=uniform. May be repeated.",
)
@click.option("-k", type=click.IntRange(1, 1000), default=20, show_default=True, help="Items in a list.")
@click.option("--questions", type=click.IntRange(1), default=5000, show_default=True, help="Clicks to score.")
@click.option(
    "--warm-up",
    type=click.FloatRange(0, 1, max_open=True),
    default=0.5,
    show_default=True,
    help="Share of the log that is learnt before the first question.",
)
@click.option("--limit", type=click.IntRange(1), metavar="EVENTS", help="Use only the first so many events.")
@click.option(
    "--snapshot-every",
    type=click.FloatRange(0.001),
    metavar="SECONDS",
    help="Also score readers of snapshots taken this often, by the log's own times.",
)
@click.option("--chart", type=click.Path(path_type=Path), metavar="PICTURE", help="Also draw quality over time.")
@json_flag
@with_settings
def command(
    settings: "Settings",
    source: str,
    variants: tuple[str, ...],
    k: int,
    questions: int,
    warm_up: float,
    limit: int | None,
    snapshot_every: float | None,
    chart: Path | None,
    as_json: bool,
) -> None:
    """Score the model on a log, beside trending, co-visit and content baselines."""
    from stream_rec.evaluation.log import Log
    from stream_rec.evaluation.questions import Questions
    from stream_rec.evaluation.report import Report

    models = {"stream-rec": settings.model} | {variant: _varied(settings.model, variant) for variant in variants}
    if chart:
        if not find_spec("matplotlib"):
            raise InputError("--chart needs matplotlib, which stream-rec's `plot` extra installs")
        from stream_rec.evaluation.chart import check_destination, draw

        check_destination(chart)
    log = Log.read(source, settings.source, limit)
    report = Report.run(
        log, Questions.choose(log, questions, k, warm_up, settings.model.repeats), models, snapshot_every
    )
    click.echo(report.json() if as_json else report.table())
    if chart:
        draw(report, chart)


def _varied(base: "ModelSettings", variant: str) -> "ModelSettings":
    from stream_rec.settings.loading import load_settings

    if not all("=" in change for change in variant.split(",")):
        raise InputError(f"--compare takes KEY=VALUE pairs, such as loss=bpr,negatives=4, not {variant!r}")
    changes = {key.removeprefix("model."): value for key, value in map(parse_assignment, variant.split(","))}
    return load_settings(None, {"model": base.model_dump() | changes}).model
