"""State folders made by the trainer's own code, but without a source or threads."""

from contextlib import contextmanager

from stream_rec.metrics import Metrics
from stream_rec.runtime.learner import resume
from stream_rec.runtime.ownership import open_state
from stream_rec.runtime.workers import Workers
from stream_rec.simulator import Shop
from stream_rec.source import Delivery, Tally
from tests.support.service import local_settings


class Trainer:
    """Feeds simulated clicks. The offset in its ledger is the number of clicks fed."""

    def __init__(self, state, settings, metrics):
        self.state, self.metrics = state, metrics
        self.learner = resume(state, settings)
        self.model = self.learner.model
        self._shop = Shop(0, users=200, items=150)
        self._shop.clicks(self.learner.ledger.accepted)

    def learn(self, count=1000, caught_up=True):
        clicks = self._shop.clicks(count)
        position = {"offsets": {"clicks": {"0": self._shop.clicked}}}
        self.learner.learn(Delivery(clicks, Tally(accepted=count), position, caught_up=caught_up))
        return clicks.users.to_pylist()

    def save(self):
        self.state.save(self.learner.checkpoint(), self.model.use_index)
        self.state.publish()
        self.state.prune()
        return self.state.saved.name

    def step(self, count=1000, caught_up=True):
        self.learn(count, caught_up)
        return self.save()


@contextmanager
def trainer(path, overrides=None):
    settings, metrics = local_settings(overrides), Metrics()
    with open_state(path, settings.snapshot, Workers(60), metrics) as state:
        yield Trainer(state, settings, metrics)


def flip_bit(path):
    """In a new file, as a reader may have the old one mapped."""
    content = bytearray(path.read_bytes())
    content[len(content) * 3 // 4] ^= 1
    path.unlink()
    path.write_bytes(content)


def flip_bit_in_place(path):
    """As a failing disk would: every hard link to the file sees it."""
    with path.open("r+b") as file:
        file.seek(place := path.stat().st_size * 3 // 4)
        flipped = file.read(1)[0] ^ 1
        file.seek(place)
        file.write(bytes([flipped]))


def truncate(path):
    content = path.read_bytes()
    path.unlink()
    path.write_bytes(content[: len(content) // 2])


def files_holding(folder, text):
    return [path for path in folder.rglob("*") if path.is_file() and text.encode() in path.read_bytes()]
