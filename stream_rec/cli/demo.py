"""`stream-rec demo`"""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from stream_rec.cli.options import listen_flag, metrics_listen_flag, with_settings

if TYPE_CHECKING:
    from stream_rec.settings.root import Settings


@click.command("demo")
@click.argument("file", required=False)
@click.option("--seconds", type=click.FloatRange(0, min_open=True), metavar="N", help="Stop after N seconds of clicks.")
@listen_flag
@metrics_listen_flag
@with_settings
def command(file: str | None, seconds: float | None, settings: "Settings") -> None:
    """Run the whole product on an embedded broker.

    The clicks are a simulated shop's, or FILE's. Nothing is kept afterwards.
    """
    click.echo("Starting. A first run compiles for about a minute; later ones take seconds.")
    from tempfile import TemporaryDirectory

    from stream_rec.cli.signals import run_until_signalled
    from stream_rec.demo.show import Demo
    from stream_rec.demo.traffic import Traffic
    from stream_rec.process.logs import configure_logging

    configure_logging("WARNING")
    traffic = Traffic.of_file(file, settings.source) if file else Traffic.of_shop(settings.model.seed)
    with TemporaryDirectory(prefix="stream-rec-demo-") as state:
        run_until_signalled(Demo(traffic, Path(state), settings, seconds))
