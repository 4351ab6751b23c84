"""A seeded, simulated shop: clicks for the demo, the tests and the benchmarks.

The catalogue is shelves of similar items ("linen shirts"), with long-tailed popularity among shelves and on each.
Many visits run at once. A visitor browses a shelf, follows "goes well with" links, goes back, looks at the front
page's promotions and wanders off. Each user has a few favourite shelves and a favourite colour.

Users and items occupy slots whose tenant changes at a steady pace, and all their traits are hashes of their serial
numbers. So nothing is stored for either, and memory does not depend on the size of the shop.
"""

from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from stream_rec.errors import InputError
from stream_rec.events import NO_TIME, EventBatch, Kind, Listing
from stream_rec.kernels.jit import kernel

DEPARTMENTS = {
    "clothing": ("cotton linen wool denim fleece", "shirt jacket scarf trousers hoodie"),
    "kitchen": ("steel ceramic copper enamel stoneware", "kettle pan mug bowl teapot"),
    "furniture": ("oak walnut rattan pine bamboo", "chair desk shelf stool bench"),
    "outdoors": ("trail alpine river desert winter", "tent backpack boots lantern hammock"),
    "audio": ("studio pocket wireless vintage travel", "headphones speaker radio turntable microphone"),
    "toys": ("wooden magnetic giant tiny musical", "train puzzle robot blocks kite"),
    "garden": ("balcony herb rose patio orchard", "planter trowel hose trellis gloves"),
    "stationery": ("dotted leather recycled slim artist", "notebook pen folder diary sketchpad"),
}
COLOURS = ("red", "teal", "black", "white", "olive", "navy", "amber", "grey")
SHELF_KINDS = [
    (department, materials.split()[material], nouns.split()[(noun + material) % 5])
    for noun in range(5)
    for material in range(5)
    for department, (materials, nouns) in DEPARTMENTS.items()
]
_NAMES = pa.array([f"{colour}-{material}-{noun}" for _, material, noun in SHELF_KINDS for colour in COLOURS])

START_MS = 1_704_067_200_000  # 2024-01-01
_MS_BETWEEN_CLICKS_OF_A_VISIT = 20_000
_N_COLOURS, _N_KINDS, _N_DEPARTMENTS = len(COLOURS), len(SHELF_KINDS), len(DEPARTMENTS)
_ITEM_PHASE, _USER_PHASE, _TASTE_PHASE, _TASTE, _COLOUR, _LIKED_COLOUR, _LINK, _NEIGHBOUR, _PROMOTED = range(9)
_USER, _SHELF, _LAST, _BEFORE_LAST = range(4)


class _Plan(NamedTuple):
    seed: int
    users: int
    items: int
    shelves: int
    visit_length: float
    item_life: int
    user_life: int
    taste_life: int


class Shop:
    """The same arguments give the same clicks, however they are split into calls.

    `users` and `items` are how many exist at one moment; light users and tail items may never show up. The lives
    are in clicks of the whole shop: after that many, every item has been replaced by a new one, every user by a
    newcomer, and each of a user's favourite shelves by another.
    """

    def __init__(
        self,
        seed: int = 0,
        *,
        users: int = 5_000,
        items: int = 2_000,
        visit_length: float = 6.0,
        item_life: int | None = None,
        user_life: int | None = None,
        taste_life: int | None = None,
    ) -> None:
        if users < 1 or items < 1 or visit_length < 1:
            raise InputError("a shop needs at least one user, one item and one click a visit")
        self._plan = _Plan(
            seed,
            users,
            items,
            shelves=max(1, round(items**0.6)),
            visit_length=float(visit_length),
            item_life=item_life or max(1_000_000, 200 * items),
            user_life=user_life or max(1_000_000, 100 * users),
            taste_life=taste_life or max(250_000, 25 * users),
        )
        self._random = np.random.default_rng(seed)
        self._visits = np.full((min(max(users // 200, 8), 20_000), 4), -1, np.int64)
        self.clicked = 0

    def clicks(self, count: int) -> EventBatch:
        """The next `count` clicks, in time order."""
        users, items = _browse(self._plan, self._random, self._visits, self.clicked, count)
        positions = np.arange(self.clicked, self.clicked + count)
        self.clicked += count
        return EventBatch(
            pc.binary_join_element_wise("user", pa.array(users).cast(pa.string()), "-"),
            self._item_ids(items),
            START_MS + positions * _MS_BETWEEN_CLICKS_OF_A_VISIT // len(self._visits),
            np.ones(count, np.float32),
            np.full(count, Kind.CLICK, np.uint8),
        )

    def catalogue(self) -> EventBatch:
        """A title and categories for each item that is on sale now."""
        serials = _on_sale(self._plan, self.clicked)
        return self._about_items(Kind.DESCRIBE, serials, self._listings(serials))

    def _listings(self, serials: NDArray[np.int64]) -> pa.BinaryArray:
        listings = [
            msgspec.json.encode(Listing(f"{colour.title()} {material} {noun}", (department, noun)))
            for department, material, noun in SHELF_KINDS
            for colour in COLOURS
        ]
        return pa.array(listings, pa.binary()).take(_name_numbers(self._plan, serials))

    def _about_items(self, kind: Kind, serials: NDArray[np.int64], listings: pa.BinaryArray) -> EventBatch:
        count = len(serials)
        return EventBatch(
            pa.repeat("", count),
            self._item_ids(serials),
            np.full(count, NO_TIME),
            np.ones(count, np.float32),
            np.full(count, kind, np.uint8),
            listings,
        )

    def _item_ids(self, serials: NDArray[np.int64]) -> pa.StringArray:
        names = _NAMES.take(_name_numbers(self._plan, serials))
        return pc.binary_join_element_wise(names, pa.array(serials).cast(pa.string()), "-")


@kernel
def _trait(plan: _Plan, trait: int, owner: int, variant: int) -> float:
    """A number in [0, 1) that is fixed by the arguments (SplitMix64's finaliser)."""
    bits = np.uint64(plan.seed)
    for part in (np.uint64(owner), np.uint64(variant * 16 + trait)):
        bits = (bits ^ part) + np.uint64(0x9E3779B97F4A7C15)
        bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        bits ^= bits >> np.uint64(31)
    return float(bits >> np.uint64(11)) / 2.0**53


@kernel
def _zipf(chance: float, count: int, flat: float) -> int:
    """A rank below `count`, drawn in proportion to 1 / (rank + flat)."""
    return min(int(flat * (1 + count / flat) ** chance - flat), count - 1)


@kernel
def _generation(plan: _Plan, phase: int, owner: int, life: int, now: int) -> int:
    return int(now / life + _trait(plan, phase, owner, 0))


@kernel
def _item_in(plan: _Plan, slot: int, now: int) -> int:
    return slot + plan.items * _generation(plan, _ITEM_PHASE, slot, plan.item_life, now)


@kernel
def _shelf_of(plan: _Plan, item: int) -> int:
    return item % plan.items % plan.shelves


@kernel
def _colour_of(plan: _Plan, item: int) -> int:
    return int(_trait(plan, _COLOUR, item, 0) * _N_COLOURS)


@kernel
def _some_shelf(plan: _Plan, chance: float) -> int:
    return _zipf(chance, plan.shelves, 2 + plan.shelves / 200)


@kernel
def _some_item(plan: _Plan, shelf: int, chance: float, now: int) -> int:
    width = (plan.items - 1 - shelf) // plan.shelves + 1
    return _item_in(plan, shelf + plan.shelves * _zipf(chance, width, 2.0), now)


@kernel
def _neighbour(plan: _Plan, shelf: int, chance: float) -> int:
    """One of three shelves that go with this one, as a rule in its department."""
    other = _some_shelf(plan, _trait(plan, _NEIGHBOUR, shelf, int(chance * 3)))
    return (other - other % _N_DEPARTMENTS + shelf % _N_DEPARTMENTS) % plan.shelves


@kernel
def _favourite(plan: _Plan, user: int, chance: float, now: int) -> int:
    """One of the user's four favourite shelves, which change one at a time."""
    taste = user * 4 + _zipf(chance, 4, 1.0)
    return _some_shelf(plan, _trait(plan, _TASTE, taste, _generation(plan, _TASTE_PHASE, taste, plan.taste_life, now)))


@kernel
def _promoted(plan: _Plan, chance: float, now: int) -> int:
    """One of twelve items on the front page, which change one at a time."""
    spot = _zipf(chance, 12, 2.0)
    round_ = _generation(plan, _PROMOTED, spot, 1 + plan.item_life // 40, now)
    return _item_in(plan, int(_trait(plan, _PROMOTED, spot, 1 + round_) * plan.items), now)


@kernel
def _next_item(plan: _Plan, random: np.random.Generator, visit: NDArray[np.int64], now: int) -> int:
    user, last, move = visit[_USER], visit[_LAST], random.random()
    if move < 0.08:
        return _promoted(plan, random.random(), now)
    if move < 0.13:
        return _some_item(plan, _some_shelf(plan, random.random()), random.random(), now)
    if move < 0.18 and visit[_BEFORE_LAST] >= 0:
        return int(visit[_BEFORE_LAST])
    if move < 0.38 and last >= 0:
        link, shelf = _zipf(random.random(), 4, 1.0), _shelf_of(plan, last)
        if link % 2:
            shelf = _neighbour(plan, shelf, _trait(plan, _LINK, last, 4 + link))
        return _some_item(plan, shelf, _trait(plan, _LINK, last, link) ** 0.5, now)
    if move > 0.92:
        visit[_SHELF] = _neighbour(plan, visit[_SHELF], random.random())
    elif move > 0.86:
        visit[_SHELF] = _favourite(plan, user, random.random(), now)
    liked_colour = int(_trait(plan, _LIKED_COLOUR, user, 0) * _N_COLOURS)
    for _ in range(3):
        item = _some_item(plan, visit[_SHELF], random.random(), now)
        if item != last and (_colour_of(plan, item) == liked_colour or random.random() < 0.3):
            break
    return item


@kernel
def _browse(
    plan: _Plan, random: np.random.Generator, visits: NDArray[np.int64], first: int, count: int
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    users, items = np.empty(count, np.int64), np.empty(count, np.int64)
    for row in range(count):
        now, visit = first + row, visits[int(random.random() * len(visits))]
        if visit[_USER] < 0 or random.random() * plan.visit_length < 1:
            slot = _zipf(random.random(), plan.users, 1 + plan.users / 50)
            user = slot + plan.users * _generation(plan, _USER_PHASE, slot, plan.user_life, now)
            by_habit, chance = random.random() < 0.7, random.random()
            visit[_SHELF] = _favourite(plan, user, chance, now) if by_habit else _some_shelf(plan, chance)
            visit[_USER], visit[_LAST], visit[_BEFORE_LAST] = user, -1, -1
        users[row], items[row] = visit[_USER], _next_item(plan, random, visit, now)
        visit[_BEFORE_LAST], visit[_LAST] = visit[_LAST], items[row]
    return users, items


@kernel
def _on_sale(plan: _Plan, now: int) -> NDArray[np.int64]:
    return np.array([_item_in(plan, slot, now) for slot in range(plan.items)])


@kernel
def _name_numbers(plan: _Plan, items: NDArray[np.int64]) -> NDArray[np.int64]:
    return np.array([_shelf_of(plan, item) % _N_KINDS * _N_COLOURS + _colour_of(plan, item) for item in items])
