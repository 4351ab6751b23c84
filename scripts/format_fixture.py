"""Writes the state folders of release 0.1.0 that every later version must open, and what that release says of them.

It runs on that release's code: `cd CHECKOUT_OF_f1eda05 && PYTHONPATH=. python THIS_FILE ARCHIVE`. The committed
`tests/snapshots/format-1.tar.xz` is never written by later code, since that would hide a break.
"""

import json
import sys
import tarfile
import tempfile
from contextlib import chdir
from pathlib import Path
from unittest.mock import patch

from consumers.files.source import FileSource

from stream_rec import Snapshot
from stream_rec.runtime.rollback import Rollback, roll_back
from stream_rec.runtime.sidecar import Sidecar
from stream_rec.simulator import START_MS, Shop
from stream_rec.snapshot.folder import Folder
from stream_rec.snapshot.manifest import FORMAT
from stream_rec.source import Delivery, Tally
from tests.support.service import local_settings
from tests.support.states import trainer

MODELS = {
    "softmax": {"model.index": "approximate"},
    **{loss: {"model.loss": loss} for loss in ("full-softmax", "bpr", "logistic", "gramian")},
    **{sampler: {"model.sampler": sampler} for sampler in ("kernel", "geometric")},
}
SHARED_SETTINGS = {"model.dim": 16, "source.mapping.event_id": "id", "source.duplicate_window": 1000}
HOUR = 3_600_000
LATER = START_MS + 2 * HOUR
"""After every simulated click."""
COUNTS = ("events", "trained", "users", "items", "new_users", "new_items", "forgotten", "refused")


def write_inputs(folder: Path) -> list[str]:
    """Gives the users."""
    clicks = Shop(0, users=60, items=50).clicks(1500)
    rows = [*zip(clicks.users.to_pylist(), clicks.items.to_pylist(), clicks.times.tolist(), strict=True)]
    named = zip(
        ["ada", "ada", "bob", "eve", "eve", "cookie", "mallory"],
        ["007", "mug", "mug", "pan", "gone", "café", "pan"],
        strict=True,
    )
    rows += [(user, item, LATER + number) for number, (user, item) in enumerate(named)]
    lines = [f"event-{number},{user},{item},{time}\n" for number, (user, item, time) in enumerate(rows)]
    (folder / "clicks.csv").write_text("id,user_id,item_id,timestamp\n" + "".join(lines), encoding="utf-8")
    return sorted({user for user, _, _ in rows})


def write_state(state: Path, overrides: dict, rolled_back: bool) -> None:
    with patch("stream_rec.runtime.feed.open_source", FileSource):
        Sidecar("clicks.csv", state, local_settings(overrides), until_end=True).run()
    with trainer(state, overrides) as live:
        live.model.describe("pan", title="Copper pan", categories=["kitchen"])
        live.model.describe("mug", title="Mug", categories=["kitchen", "gifts"])
        live.model.describe("kettle", title="Kettle", categories=["kitchen"], available=False)
        live.model.remove("gone")
        live.model.merge("cookie", "ada", LATER + 10)
        live.model.forget("eve", LATER + 11)
        position = live.learner.ledger.position | {"offsets": {"clicks": {"0": 7, "1": 9}}}
        live.learner.learn(Delivery(Shop().clicks(0), Tally(), position, caught_up=True))
        target = live.save()
        if rolled_back:
            live.model.learn(["bot"], ["pan"], [LATER + HOUR])
            live.model.forget("mallory", LATER + HOUR)
            live.save()
    if rolled_back:
        roll_back(state, Rollback(target, [(LATER + HOUR, LATER + 2 * HOUR)], True), local_settings(overrides))
    Folder(state).remove_snapshot(Folder(state).names()[0])
    for path in state.glob("trainer.*"):
        path.unlink()


def describe(state: Path, users: list[str], overrides: dict) -> dict:
    snapshot = Snapshot.open(state, follow=None)
    users = [*users, "bot"]
    histories = {user: snapshot.history(user) for user in users}
    items = sorted({"kettle", *(item for history in histories.values() for item in history)})
    questions = [
        *(("recommend", {"user": user, "k": 5}) for user in ("ada", "cookie", "eve", *users[-6:-1])),
        ("recommend", {"recent": ["007", "mug"], "k": 5}),
        ("recommend", {"user": "bob", "categories": ["kitchen"]}),
        ("similar", {"item": "mug", "k": 5}),
        ("trending", {"k": 5}),
        ("rank", {"candidates": ["pan", "café", "007"], "user": "bob"}),
    ]
    with trainer(state, overrides) as live:
        stats, tombstones = live.model.stats(), live.model.tombstones()
    for path in state.glob("trainer.*"):
        path.unlink()
    return {
        "settings": overrides,
        "snapshot": snapshot.name,
        "counts": {name: getattr(stats, name) for name in COUNTS},
        "tombstones": tombstones.tolist(),
        "histories": histories,
        "titles": dict(zip(items, snapshot.titles(items), strict=True)),
        "item_shares": {item: snapshot.item_share(item) for item in items},
        "item_vectors": {item: snapshot.item_vector(item).tolist() for item in items},
        "user_vectors": {user: snapshot.user_vector(user).tolist() for user in users if histories[user]},
        "answers": [
            [method, arguments, [list(each) for each in getattr(snapshot, method)(**arguments)]]
            for method, arguments in questions
        ],
    }


def main(archive: Path) -> None:
    assert FORMAT == 1, "run this on a checkout of f1eda05"
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        users = write_inputs(Path())
        for name, own in MODELS.items():
            overrides = SHARED_SETTINGS | own
            write_state(Path(name), overrides, rolled_back=name == "softmax")
            Path(f"{name}.json").write_text(json.dumps(describe(Path(name), users, overrides)))
        with tarfile.open(archive, "w:xz") as packed:
            for path in sorted(Path().iterdir()):
                packed.add(path)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
