"""Random streams of every kind of event, against a model in plain Python."""

import random

import pytest

from stream_rec import Recommender
from stream_rec.events import Kind, Listing
from tests.support.library import START, batch_of, knows_item, mixed_events, names, restarted

REMOVED = Listing(available=False)


class Oracle:
    """Histories, aliases and the catalogue. It is told what was evicted, and works out all that follows."""

    def __init__(self, max_history):
        self.max_history = max_history
        self.histories, self.owners, self.listings, self.forgotten = {}, {}, {}, {}
        self.last_time, self.latest, self.hidden = {}, {}, set()

    def apply(self, event):
        if event.kind == Kind.CLICK:
            self.click(event.user, event.item, event.time)
        elif event.kind == Kind.FORGET:
            self.forget(self.owners.get(event.user, event.user), event.time)
        elif event.kind == Kind.MERGE:
            self.merge(event.item, event.user, event.time)
        else:
            self.listings[event.item] = event.listing or REMOVED
            self.hidden.discard(event.item)

    def refuses(self, user, time):
        return time <= self.forgotten.get(user, -1)

    def owner(self, user):
        if user not in self.owners:
            self.owners[user], self.histories[user], self.last_time[user], self.latest[user] = user, [], 0, 0
        return self.owners[user]

    def ids_of(self, user):
        return [name for name, owner in self.owners.items() if owner == user]

    def remember(self, user, items):
        for item in items:
            self.histories[user] = [*(seen for seen in self.histories[user] if seen != item), item][-self.max_history :]

    def click(self, user, item, time):
        if self.refuses(user, time):
            return
        user = self.owner(user)
        self.listings.setdefault(item, Listing(available=item not in self.hidden))
        self.remember(user, [item])
        self.last_time[user], self.latest[user] = time, max(time, self.latest[user])

    def forget(self, user, time):
        until = max(time, self.latest[user]) if user in self.owners else time
        for name in self.ids_of(user) or [user]:
            self.forgotten[name] = max(until, self.forgotten.get(name, 0))
            self.owners.pop(name, None)

    def merge(self, anonymous, user, time):
        if self.refuses(user, time):
            if anonymous != user and (anonymous not in self.owners or self.ids_of(anonymous) == [anonymous]):
                self.forget(anonymous, self.forgotten[user])
        elif not self.refuses(anonymous, time):
            user = self.owner(user)
            self.latest[user] = max(time, self.latest[user])
            if self.owner(anonymous) == user:
                return
            if self.owners[anonymous] == anonymous:
                first, second = (self.histories[name] for name in sorted([user, anonymous], key=self.last_time.get))
                self.histories[user] = first
                self.remember(user, second)
                for times in (self.last_time, self.latest):
                    times[user] = max(times[user], times[anonymous])
            self.owners |= dict.fromkeys([anonymous, *self.ids_of(anonymous)], user)

    def follow_evictions(self, model):
        """Gives how many users and items have gone."""
        users = [user for user in self.owners if not model.knows_user(user)]
        items = {item for item in self.listings if not knows_item(model, item)}
        for user in users:
            del self.owners[user]
        self.hidden |= {item for item in items if not self.listings.pop(item).available}
        self.histories = {user: [item for item in seen if item not in items] for user, seen in self.histories.items()}
        return len(users), len(items)

    def history(self, user):
        return self.histories[self.owners[user]] if user in self.owners else []

    def eligible(self, seen, categories=(), allow=None, deny=(), include_seen=False, long_tail=0):
        return {
            item
            for item, listing in self.listings.items()
            if listing.available
            and (not categories or set(categories) & set(listing.categories))
            and (allow is None or item in allow)
            and item not in deny
            and (include_seen or item not in seen)
        }


def check_a_query(model, oracle, draw):
    def some_items(most):
        return [f"item-{draw.randrange(90)}" for _ in range(draw.randrange(most))]

    user, recent, k = f"user-{draw.randrange(65)}", some_items(4), draw.choice([1, 5, 100])
    choices = {
        "categories": draw.sample(["red", "blue", "unknown"], draw.randrange(3)),
        "allow": some_items(40),
        "deny": some_items(40),
        "include_seen": True,
        "long_tail": draw.random(),
    }
    filters = {name: value for name, value in choices.items() if draw.random() < 0.3}
    history, item = oracle.history(user), f"item-{draw.randrange(90)}"
    personal = model.recommend(user, k, recent=recent, **filters)
    for answer, eligible in (
        (personal, oracle.eligible(history + recent, **filters)),
        (model.trending(k, user=user, recent=recent, **filters), oracle.eligible(history + recent, **filters)),
        (model.recommend_many(["nobody", user], k, **filters)[1], oracle.eligible(history, **filters)),
        (model.similar(item, k, **filters), oracle.eligible([item], **filters | {"include_seen": False})),
    ):
        scores = [score for _, score in answer]
        assert set(names(answer)) <= eligible
        assert len(set(names(answer))) == len(answer) == min(k, len(eligible))
        assert scores == sorted(scores, reverse=True)
        assert all(abs(score) < 1000 for score in scores)
    assert personal.personal == bool(history or oracle.listings.keys() & set(recent))
    candidates = some_items(30)
    unknown, ranked = set(candidates) - oracle.listings.keys() - oracle.hidden, model.rank(candidates, user)
    assert sorted(names(ranked)) == sorted(set(candidates))
    assert set(candidates) - set(ranked.unavailable) == oracle.eligible((), allow=candidates) | unknown


def check_contents(model, oracle):
    users = [f"user-{number}" for number in range(60)]
    assert list(map(model.history, users)) == list(map(oracle.history, users))
    assert list(map(model.knows_user, users)) == [user in oracle.owners for user in users]
    assert model.titles(list(oracle.listings)) == [listing.title or None for listing in oracle.listings.values()]
    assert (model.stats().users, model.stats().items) == (len(oracle.owners), len(oracle.listings))


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"index": "approximate", "blend": False},
        {"max_users": 32, "max_items": 32},
        {"max_users": 32, "max_items": 48, "index": "approximate"},
        {"user_days": 0.001, "item_days": 0.001},
    ],
    ids=["roomy", "approximate", "evicting", "evicting-approximate", "expiring"],
)
def test_a_random_stream_gives_the_oracles_histories_and_eligible_items(seed, options):
    model, oracle, draw = Recommender(max_history=16, **options), Oracle(16), random.Random(seed)
    evicted = 0, 0
    for event in mixed_events(seed, 1500):
        model.forget("nobody", START)  # any eviction that is due happens now, apart from the event
        stats = model.stats()
        gone = stats.evicted_users + stats.expired_users, stats.evicted_items + stats.expired_items
        if gone != evicted:
            assert oracle.follow_evictions(model) == (gone[0] - evicted[0], gone[1] - evicted[1])
            evicted = gone
        model.apply(batch_of([event]))
        oracle.apply(event)
        if draw.random() < 0.05:
            check_contents(model, oracle)
            check_a_query(model, oracle, draw)
        if draw.random() < 0.005:
            model = restarted(model)
    check_contents(model, oracle)
    assert all(evicted) == bool({"max_users", "user_days"} & options.keys())
