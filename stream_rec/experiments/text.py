"""A report as lines for a terminal."""

from collections.abc import Iterator
from textwrap import wrap

from stream_rec.experiments.schema import PlacementReport, Report, VariantReport
from stream_rec.experiments.verdicts import WORDS, in_words

_WIDTH = 100
_ROWS = ("variant", "users", "impressions", *(row for words in WORDS.values() for row in (words, "  lift")), "verdict")


def lines_of(report: Report) -> Iterator[str]:
    if not report.placements:
        yield "No shown list has come back with its request id yet."
    for placement in report.placements:
        yield from _placement(placement)
        yield ""
    if any(each.experiment for each in report.placements):
        yield f"An experiment's intervals hold together with {report.confidence:.0%} confidence, however often read."
    if report.unreadable_request_ids:
        yield f"{report.unreadable_request_ids:,} lists, clicks or purchases had a request id that is not stream-rec's."


def _placement(report: PlacementReport) -> Iterator[str]:
    notes = [f"{report.since:%Y-%m-%d} to {report.until:%Y-%m-%d}"]
    notes += ["an earlier experiment"] * (not report.latest) + ["closed for lack of memory"] * report.closed
    yield f"{report.placement} ({', '.join(notes)}): {report.verdict}{f', {report.winner}' if report.winner else ''}"
    if report.experiment:
        yield from wrap(report.summary, _WIDTH, initial_indent="  ", subsequent_indent="  ")
    columns = [_column(variant) for variant in report.variants]
    widths = [max(map(len, column)) + 3 for column in columns]
    for row, *cells in zip(_ROWS, *columns, strict=True):
        if any(cells):
            yield f"  {row:<16}{''.join(map(str.rjust, cells, widths))}".rstrip()


def _column(variant: VariantReport) -> list[str]:
    cells = [variant.variant, f"{variant.users:,}", f"{variant.impressions:,}"]
    for metric in WORDS:
        rate, lift = variant.rates[metric], variant.lifts[metric]
        cells.append("" if rate is None else format(rate, ",.2f" if metric == "revenue_per_user" else ".2%"))
        cells.append(in_words(lift) if lift else "")
    return [*cells, variant.verdict if variant.variant else ""]
