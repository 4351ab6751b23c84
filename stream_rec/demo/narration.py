"""What the demo prints."""

from collections.abc import Iterable
from pathlib import Path
from urllib.parse import urlencode

from click import echo

from stream_rec.demo.storefront import HOME
from stream_rec.engine.recommender import Recommender
from stream_rec.evaluation.live import K, LiveSummary
from stream_rec.experiments.schema import Report
from stream_rec.experiments.text import lines_of
from stream_rec.http import HttpServer
from stream_rec.process.logs import printable
from stream_rec.ranking.answer import Answer
from stream_rec.settings.http import HttpSettings

_BAR_WIDTH = 40
_SHOWN = 5


def introduce(name: str, url: str) -> None:
    echo(f"Clicks from {printable(name)} -> embedded Kafka at {url} -> stream-rec")


def announce_quality(servers: HttpServer) -> None:
    echo(f"Watch it learn at http://{servers.address}/\n")
    echo(f"How often a user's next click was among the {K} items recommended just before it:\n")
    echo(f"{'events':>11}  trending  stream-rec")


def show_quality(events: int, summary: LiveSummary) -> None:
    if summary.scored:
        ours, trending = round(summary.hit_rate * _BAR_WIDTH), round(summary.trending_hit_rate * _BAR_WIDTH)
        bar = "=" * min(ours, trending) + "#" * (ours - trending)
        echo(f"{events:>11,}  {summary.trending_hit_rate:>8.1%}  {summary.hit_rate:>10.1%}  {bar}")


def show_recommendations(model: Recommender, users: Iterable[str]) -> str:
    """For the one of `users` whose history is nearest to what can be shown, whom it returns."""
    user = min(users, key=lambda each: abs(len(model.history(each)) - _SHOWN))
    if clicked := model.history(user)[-_SHOWN:]:
        _show_list(f"{user} lately clicked", clicked)
        _show_answer(f"Recommended for {user}", model.recommend(user, _SHOWN))
        _show_answer(f"Similar to {clicked[-1]}", model.similar(clicked[-1], _SHOWN))
    _show_answer("Trending, which is what a stranger gets", model.trending(_SHOWN))
    return user


def show_report(report: Report) -> None:
    if any(placement.experiment for placement in report.placements):
        echo("\nMeanwhile the simulated visitors took part in an experiment:\n")
        echo("\n".join(lines_of(report)))


def invite(servers: HttpServer, user: str, seconds: float | None, has_home: bool) -> None:
    echo(f"\nStill running, until {'Ctrl-C' if seconds is None else f'{seconds:g} s are up'}. Try:\n")
    echo(f"  http://{servers.address}/")
    for path in ("recommend", *[f"placements/{HOME}"] * has_home):
        echo(f"  curl 'http://{servers.address}/v1/{path}?{urlencode({'user': user, 'k': _SHOWN})}'")
    echo(f"  curl http://{servers.metrics_address}/metrics")


def explain_tokens(http: HttpSettings, own_token: str | None) -> None:
    """Prints no token but the demo's own."""
    if http.auth and (http.token or http.token_file):
        echo("\nA token is set. When the browser asks you to sign in, give any name, and the token as the password.")
        echo("For curl, add: -H 'Authorization: Bearer YOUR_TOKEN'")
    if http.personal_token or http.personal_token_file:
        token = own_token or "your http.personal_token"
        echo(f'\nTo see a user\'s events on the page, enter under "Token for personal data": {token}')


def point_to_snapshots(state: Path) -> None:
    echo(f"\nSnapshots are in {state} until the end, for `stream-rec inspect`, `report` and `Snapshot.open`.")


def _show_answer(heading: str, answer: Answer) -> None:
    _show_list(heading, [found.item for found in answer])


def _show_list(heading: str, items: list[str]) -> None:
    echo("\n  ".join([f"\n{printable(heading)}:", *map(printable, items)]))
