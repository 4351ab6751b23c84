"""`stream-rec report`"""

from typing import TYPE_CHECKING

import click

from stream_rec.cli.queries import on_snapshot

if TYPE_CHECKING:
    from stream_rec.engine.queries import Queries
    from stream_rec.settings.root import Settings


@click.command("report")
@click.argument("state")
@click.option("--placement", metavar="NAME", help="Only this placement.")
@on_snapshot
def command(snapshot: "Queries", settings: "Settings", placement: str | None, as_json: bool) -> None:
    """Clicks, conversion and revenue by placement and variant, with each experiment's verdict."""
    from stream_rec.experiments.text import lines_of
    from stream_rec.http.answers import to_json

    report = snapshot.report(placement)
    click.echo(to_json(report) if as_json else "\n".join(lines_of(report)))
