"""What the demo prints."""

from collections.abc import Iterable
from pathlib import Path
from urllib.parse import urlencode

from click import echo

from stream_rec.engine.recommender import Recommender
from stream_rec.evaluation.live import K, LiveSummary
from stream_rec.http import HttpServer
from stream_rec.process.logs import printable
from stream_rec.ranking.answer import Answer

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


def invite(servers: HttpServer, state: Path, user: str, seconds: float | None) -> None:
    echo(f"\nStill running, until {'Ctrl-C' if seconds is None else f'{seconds:g} s are up'}. Try:\n")
    echo(f"  http://{servers.address}/")
    echo(f"  curl 'http://{servers.address}/v1/recommend?{urlencode({'user': user, 'k': _SHOWN})}'")
    echo(f"  curl http://{servers.metrics_address}/metrics")
    echo(f"\nSnapshots are in {state} until then, for `stream-rec inspect` and `Snapshot.open`.")


def _show_answer(heading: str, answer: Answer) -> None:
    _show_list(heading, [found.item for found in answer])


def _show_list(heading: str, items: list[str]) -> None:
    echo("\n  ".join([f"\n{printable(heading)}:", *map(printable, items)]))
