"""`stream-rec run`"""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from stream_rec.cli.options import listen_flag, metrics_listen_flag, setting_flag, with_settings
from stream_rec.cli.tuning import importing_a_service

if TYPE_CHECKING:
    from stream_rec.settings.root import Settings


@click.command("run")
@click.argument("source")
@click.option(
    "--state",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="The model's folder.",
)
@click.option("--until-end", is_flag=True, help="Stop at what was the end of the topic at the start.")
@setting_flag("--start", "source.start", "earliest|latest|TIME", "Where partitions with no stored offset start.")
@setting_flag("--snapshot-every", "snapshot.every", "SECONDS", "Time between snapshots.")
@setting_flag("--publish", "snapshot.publish", "PLACE", "Folder or s3:// address to copy snapshots to.")
@listen_flag
@metrics_listen_flag
@with_settings
def command(source: str, state: Path, until_end: bool, settings: "Settings") -> None:
    """Learn from SOURCE, answer queries and take snapshots.

    SOURCE is kafka://HOST:PORT/TOPIC[,TOPIC], a file, a glob, or - for standard input.
    """
    with importing_a_service():
        from stream_rec.cli.signals import run_until_signalled
        from stream_rec.process.logs import configure_logging
        from stream_rec.runtime.sidecar import Sidecar

    configure_logging()
    run_until_signalled(Sidecar(source, state, settings, until_end, show_progress=True))
