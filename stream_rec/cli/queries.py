"""The commands that ask a snapshot one question."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import TYPE_CHECKING, Any

import click

from stream_rec.cli.list_options import list_options
from stream_rec.cli.options import Handler, json_flag, with_settings
from stream_rec.process.logs import printable
from stream_rec.settings.queries import INPUTS, LIST_QUERIES, OPTIONS, PLACEMENT_INPUTS, TITLES, ListQuery

if TYPE_CHECKING:
    from stream_rec.engine.queries import Queries
    from stream_rec.engine.recommender import Recommender
    from stream_rec.http.answers import AnswerBody
    from stream_rec.ranking.answer import Answer
    from stream_rec.settings.root import Settings

Ids = tuple[str, ...]


def open_model(state: str, settings: "Settings") -> "Recommender":
    """Opens the newest snapshot. What is done to the model changes no file."""
    from stream_rec.settings.loading import overlaid
    from stream_rec.snapshot.locations import open_store
    from stream_rec.snapshot.watcher import Watcher

    watcher = Watcher(open_store(state, settings.snapshot.s3))
    opened = watcher.open_newer(lambda stored: overlaid(stored, settings.model))
    assert opened is not None  # a first call raises instead
    return opened.model


def on_snapshot(handler: Handler) -> Handler:
    @json_flag
    @with_settings
    @wraps(handler)
    def open_then_handle(state: str, settings: "Settings", **arguments: Any) -> None:
        handler(open_model(state, settings), settings, **arguments)

    return open_then_handle


def _lists_items(ask: Callable[..., "Sequence[Answer]"]) -> Handler:
    """Prints the answers."""

    @click.option("--titles", is_flag=True, help=TITLES.description)
    @on_snapshot
    @wraps(ask)
    def ask_then_print(
        snapshot: "Queries", settings: "Settings", as_json: bool, titles: bool, **arguments: Any
    ) -> None:
        from stream_rec.http.answers import answers_body, to_json

        body = answers_body(ask(snapshot, settings, **arguments), snapshot if titles else None)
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
        line += "".join(printable(f"  {name}={value}") for name, value in (scored.fields or {}).items())
        click.echo(line + ("  (unavailable)" if scored.available is False else ""))
        for reason in scored.reasons or ():
            click.echo(f"{'':12}{printable(reason.text)}")
    for hint in answer.hints or ():
        click.echo(printable(hint), err=True)
    if answer.variant:
        click.echo(f"variant {answer.variant}{': the site shows its own list' if answer.holdout else ''}", err=True)
    click.echo(f"{'personal' if answer.personal else 'not personal'}, from snapshot {answer.snapshot}", err=True)


def _inputs_and_options(*inputs: str) -> Callable[[Handler], Handler]:
    return list_options({name: INPUTS[name] for name in inputs} | OPTIONS)


def _command_of(query: ListQuery) -> click.Command:
    @click.command(query.path, help=query.summary)
    @click.argument("state")
    @_inputs_and_options(*query.inputs)
    @_lists_items
    def ask(snapshot: "Queries", settings: "Settings", options: dict[str, Any]) -> "Sequence[Answer]":
        return [query.ask(snapshot, options)]

    for option in ask.params:
        option.required |= option.name == query.required
    return ask


def __getattr__(name: str) -> click.Command:
    """Gives the command of a list query that has none of its own below."""
    if name not in LIST_QUERIES:
        raise AttributeError(name)
    return _command_of(LIST_QUERIES[name])


@click.command(help=LIST_QUERIES["recommend"].summary)
@click.argument("state")
@click.option("--user", "users", multiple=True, metavar="ID", help="Whose history to use. Repeat for many users.")
@_inputs_and_options("recent", "k")
@_lists_items
def recommend(snapshot: "Queries", settings: "Settings", users: Ids, options: dict[str, Any]) -> "Sequence[Answer]":
    if len(users) <= 1:
        return [snapshot.recommend(users[0] if users else None, **options)]
    if "recent" in options:
        raise click.UsageError("--recent goes with one --user at most")
    return snapshot.recommend_many(users, **options)


@click.command(help=LIST_QUERIES["rank"].summary)
@click.argument("state")
@click.argument("candidates", nargs=-1, required=True)
@_inputs_and_options("user", "recent", "k")
@_lists_items
def rank(snapshot: "Queries", settings: "Settings", candidates: Ids, options: dict[str, Any]) -> "Sequence[Answer]":
    return [snapshot.rank(candidates, **options)]


@click.command()
@click.argument("state")
@click.argument("name")
@list_options(PLACEMENT_INPUTS)
@_lists_items
def placement(snapshot: "Queries", settings: "Settings", name: str, options: dict[str, Any]) -> "Sequence[Answer]":
    """The list of [placements.NAME] in the settings."""
    from stream_rec.placements import Placements

    return [Placements(settings.placements).answer(snapshot, name, **options)]


@click.command()
@click.argument("state")
@click.option("--item", metavar="ITEM", help="The item whose vector to print.")
@list_options({name: INPUTS[name] for name in ("user", "recent")})
@on_snapshot
def vector(snapshot: "Queries", settings: "Settings", item: str | None, options: dict[str, Any], as_json: bool) -> None:
    """The vector of an item or a user, in the space of the index."""
    from stream_rec.http.answers import VectorBody, to_json

    if (item is None) == (not options):
        raise click.UsageError("give either --item, or --user and --recent")
    numbers = (snapshot.user_vector(**options) if item is None else snapshot.item_vector(item)).tolist()
    click.echo(to_json(VectorBody(numbers)) if as_json else " ".join(f"{number:.7g}" for number in numbers))
