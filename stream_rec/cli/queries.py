"""The commands that ask a snapshot one question."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import TYPE_CHECKING, Any

import click

from stream_rec.cli.options import Handler, json_flag, with_settings
from stream_rec.process.logs import printable

if TYPE_CHECKING:
    from stream_rec.engine.queries import Queries
    from stream_rec.http.answers import AnswerBody
    from stream_rec.ranking.answer import Answer
    from stream_rec.settings.root import Settings

Ids = tuple[str, ...]

_user = click.option("--user", metavar="ID", help="Whose history to use.")
_recent = click.option("--recent", multiple=True, metavar="ITEM", help="An item just clicked. Repeat, oldest first.")
_k = click.option("-k", default=20, show_default=True, help="How many items.")


def _on_snapshot(handler: Handler) -> Handler:
    @json_flag
    @with_settings
    @wraps(handler)
    def open_then_handle(state: str, settings: "Settings", **arguments: Any) -> None:
        from stream_rec.settings.loading import overlaid
        from stream_rec.snapshot.locations import open_store
        from stream_rec.snapshot.watcher import Watcher

        watcher = Watcher(open_store(state, settings.snapshot.s3))
        opened = watcher.open_newer(lambda stored: overlaid(stored, settings.model))
        assert opened is not None  # a first call raises instead
        handler(opened.model, **arguments)

    return open_then_handle


def _lists_items(ask: Callable[..., "Sequence[Answer]"]) -> Handler:
    """Adds the filters, and prints the answers."""

    @click.option("--category", "categories", multiple=True, metavar="NAME", help="Only items in one of these.")
    @click.option("--allow", multiple=True, metavar="ITEM", help="Only these items.")
    @click.option("--deny", multiple=True, metavar="ITEM", help="Never these items.")
    @click.option("--include-seen/--exclude-seen", default=None, help="Whether items that the user clicked may appear.")
    @click.option("--long-tail", type=float, metavar="0..1", help="How far to discount popularity.")
    @click.option("--titles", is_flag=True, help="Add titles from the catalogue.")
    @_on_snapshot
    @wraps(ask)
    def ask_then_print(snapshot: "Queries", as_json: bool, titles: bool, allow: Ids, **arguments: Any) -> None:
        from stream_rec.http.answers import answers_body, to_json

        body = answers_body(ask(snapshot, allow=allow or None, **arguments), snapshot if titles else None)
        if as_json:
            click.echo(to_json(body if len(body.answers) > 1 else body.answers[0]))
        else:
            for number, answer in enumerate(body.answers):
                _print(answer, heading=arguments["users"][number] if len(body.answers) > 1 else None)

    return ask_then_print


def _print(answer: "AnswerBody", heading: str | None) -> None:
    if heading is not None:
        click.echo(f"{printable(heading)}:")
    for scored in answer.items:
        line = f"{scored.score:8.3f}  {printable(scored.item)}  {printable(scored.title or '')}".rstrip()
        click.echo(line + ("  (unavailable)" if scored.available is False else ""))
    click.echo(f"{'personal' if answer.personal else 'not personal'}, from snapshot {answer.snapshot}", err=True)


@click.command()
@click.argument("state")
@click.option("--user", "users", multiple=True, metavar="ID", help="Whose history to use. Repeat for many users.")
@_recent
@_k
@_lists_items
def recommend(snapshot: "Queries", users: Ids, recent: Ids, k: int, **filters: Any) -> "Sequence[Answer]":
    """Items for a user, for recent clicks, or for both."""
    if len(users) <= 1:
        return [snapshot.recommend(users[0] if users else None, k, recent=recent, **filters)]
    if recent:
        raise click.UsageError("--recent goes with one --user at most")
    return snapshot.recommend_many(users, k, **filters)


@click.command()
@click.argument("state")
@click.option("--item", required=True, metavar="ITEM", help="The item to start from.")
@_k
@_lists_items
def similar(snapshot: "Queries", **arguments: Any) -> "Sequence[Answer]":
    """Items like a given one."""
    return [snapshot.similar(**arguments)]


@click.command()
@click.argument("state")
@_user
@_recent
@_k
@_lists_items
def trending(snapshot: "Queries", **arguments: Any) -> "Sequence[Answer]":
    """What everyone clicks now."""
    return [snapshot.trending(**arguments)]


@click.command()
@click.argument("state")
@click.argument("candidates", nargs=-1, required=True)
@_user
@_recent
@click.option("-k", type=int, help="How many items.  [default: all]")
@_lists_items
def rank(snapshot: "Queries", **arguments: Any) -> "Sequence[Answer]":
    """Put your own CANDIDATES in order for a user."""
    return [snapshot.rank(**arguments)]


@click.command()
@click.argument("state")
@click.option("--item", metavar="ITEM", help="The item whose vector to print.")
@_user
@_recent
@_on_snapshot
def vector(snapshot: "Queries", item: str | None, user: str | None, recent: Ids, as_json: bool) -> None:
    """The vector of an item or a user, in the space of the index."""
    from stream_rec.http.answers import VectorBody, to_json

    if (item is None) == (user is None and not recent):
        raise click.UsageError("give either --item, or --user and --recent")
    numbers = (snapshot.user_vector(user, recent=recent) if item is None else snapshot.item_vector(item)).tolist()
    click.echo(to_json(VectorBody(numbers)) if as_json else " ".join(f"{number:.7g}" for number in numbers))
