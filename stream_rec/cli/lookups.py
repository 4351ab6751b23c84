"""The commands that tell what a snapshot holds on a user or an item, in the JSON of the HTTP API."""

from typing import TYPE_CHECKING

import click

from stream_rec.cli.options import with_settings
from stream_rec.cli.queries import open_model

if TYPE_CHECKING:
    from stream_rec.settings.root import Settings


@click.command()
@click.argument("state")
@click.argument("id")
@with_settings
def user(state: str, id: str, settings: "Settings") -> None:
    """All that is held on one person, or that they are erased."""
    from stream_rec.http.lookups import User

    _print(User(user=id).run(open_model(state, settings)))


@click.command()
@click.argument("state")
@click.argument("id")
@with_settings
def item(state: str, id: str, settings: "Settings") -> None:
    """All that the catalogue says of one item."""
    from stream_rec.http.lookups import Item

    _print(Item(item=id).run(open_model(state, settings)))


def _print(body: object) -> None:
    import msgspec

    click.echo(msgspec.json.format(msgspec.json.encode(body)))
