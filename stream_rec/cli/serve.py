"""`stream-rec serve`"""

from typing import TYPE_CHECKING

import click

from stream_rec.cli.options import listen_flag, metrics_listen_flag, with_settings
from stream_rec.cli.tuning import importing_a_service

if TYPE_CHECKING:
    from stream_rec.settings.root import Settings


@click.command("serve")
@click.argument("state")
@click.option("--source", metavar="SOURCE", help="The trainer's source, to keep histories fresh between snapshots.")
@listen_flag
@metrics_listen_flag
@with_settings
def command(state: str, source: str | None, settings: "Settings") -> None:
    """Answer queries from the snapshots in STATE, without training.

    STATE is a state folder, or the folder or s3:// address that a trainer publishes to.
    """
    with importing_a_service():
        from stream_rec.cli.signals import run_until_signalled
        from stream_rec.process.logs import configure_logging
        from stream_rec.runtime.replica import Replica

    configure_logging()
    run_until_signalled(Replica(state, settings, source))
