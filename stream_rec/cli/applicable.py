"""Which settings each command honours, so that `--set` can refuse the others.

A settings file and the environment are shared by all commands, so there each takes what applies to it.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from stream_rec.errors import InputError
from stream_rec.settings.queries import LIST_QUERIES

_ANSWERING = ("model.repeats", "model.long_tail", "model.blend")
_FOLLOWING = (
    "model.max_users",
    "model.max_items",
    "model.max_history",
    "model.memory_mb",
    "model.user_days",
    "model.item_days",
)
_OPENING = ("snapshot.s3", "model.dim", "model.loss", "model.sampler")
"""A model that has other values of the last three is refused."""
_KEEPING = ("snapshot.keep", "snapshot.keep_hours")
_PUBLISHING = ("snapshot.publish", "snapshot.s3", "snapshot.lease_seconds", *_KEEPING)
_SERVING = ("http", "placements", "runtime.stuck_seconds", "runtime.stop_seconds")

HONOURED = {
    "demo": ("model", "http", "placements", "runtime", "snapshot.every", *_KEEPING),
    "check": ("source",),
    "send": ("source",),
    "run": ("source", "model", "http", "placements", "runtime", "snapshot.every", *_PUBLISHING),
    "serve": ("snapshot.follow_seconds", "source.kafka", *_SERVING, *_OPENING, *_ANSWERING),
    **{query.path: _OPENING + _ANSWERING for query in LIST_QUERIES.values()},
    "placement": ("placements", *_OPENING, *_ANSWERING),
    **dict.fromkeys(("vector", "report"), _OPENING),
    "export": (*_OPENING, *_ANSWERING, "placements"),
    **dict.fromkeys(("user", "item"), _OPENING),
    "inspect": ("snapshot.s3",),
    "rollback": _PUBLISHING,
    "evaluate": ("source", "model"),
}
"""By command: keys, and tables with everything in them."""
_HONOURED_GIVEN = {
    "demo": ("file", "FILE", ("source",)),
    "serve": ("source", "--source", ("source", *_FOLLOWING)),
}
"""By command: an optional parameter, its name for the user, and what is honoured only with it."""


def refuse_inapplicable(command: str, parameters: Mapping[str, Any], assignments: Mapping[str, object]) -> None:
    """Raises InputError if the command would ignore one of the settings."""
    parameter, shown, conditional = _HONOURED_GIVEN.get(command, ("", "", ()))
    for key in _leaf_keys(assignments):
        if _is_among(key, HONOURED[command]) or (_is_among(key, conditional) and parameters[parameter] is not None):
            continue
        if _is_among(key, conditional):
            raise InputError(f"setting {key} has no effect on `{command}` without {shown}")
        others = ", ".join(f"`{other}`" for other, honoured in HONOURED.items() if _is_among(key, honoured))
        raise InputError(f"setting {key} has no effect on `{command}`; it applies to {others}")


def _leaf_keys(assignments: Mapping[str, object]) -> Iterator[str]:
    for key, value in assignments.items():
        if isinstance(value, Mapping):
            yield from (f"{key}.{inner}" for inner in _leaf_keys(value))
        else:
            yield key


def _is_among(key: str, honoured: tuple[str, ...]) -> bool:
    return any(f"{key}.".startswith(f"{each}.") for each in honoured)
