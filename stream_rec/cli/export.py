"""`stream-rec export`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from stream_rec.cli.list_options import list_options
from stream_rec.cli.options import with_settings
from stream_rec.cli.queries import open_model
from stream_rec.settings.queries import INPUTS, OPTIONS, TITLES

if TYPE_CHECKING:
    from stream_rec.settings.root import Settings


@click.command("export")
@click.argument("state")
@click.argument("out", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--placement", metavar="NAME", help="Take the query and rules of [placements.NAME].")
@click.option("--titles", is_flag=True, help=TITLES.description)
@click.option("--vectors", is_flag=True, help="Write items' ids and vectors in place of lists.")
@list_options({"k": INPUTS["k"]} | {name: option for name, option in OPTIONS.items() if name != "cursor"})
@with_settings
def command(
    state: str,
    out: Path,
    placement: str | None,
    titles: bool,
    vectors: bool,
    options: dict[str, Any],
    settings: "Settings",
) -> None:
    """Write every user's list to the Parquet file OUT."""
    from stream_rec.placements import Placements
    from stream_rec.runtime.export import export_lists, export_vectors

    if vectors and (options or titles or placement):
        raise click.UsageError("--vectors takes no option of a list")
    model = open_model(state, settings)
    if vectors:
        click.echo(f"Wrote the vectors of {export_vectors(model, out):,} items to {out}", err=True)
    else:
        chosen = None if placement is None else (Placements(settings.placements), placement)
        click.echo(f"Wrote the lists of {export_lists(model, out, options, titles, chosen):,} users to {out}", err=True)
