"""The registry of components, and how a model is built from them."""

from collections.abc import Mapping

import numpy as np

from stream_rec.catalogue.attributes import Attributes, Texts
from stream_rec.catalogue.items import Items, Withdrawn
from stream_rec.catalogue.listings import Categories, Listings
from stream_rec.content.postings import TokenPostings
from stream_rec.content.profile import Profile
from stream_rec.content.tokens import Content, Tokens
from stream_rec.embeddings.batch import MiniBatch, Training
from stream_rec.embeddings.encoder import Embeddings
from stream_rec.embeddings.losses import LOSSES
from stream_rec.embeddings.samplers import SAMPLERS
from stream_rec.embeddings.tokens import TokenVectors
from stream_rec.embeddings.workers import Inboxes
from stream_rec.filters.sieve import Sieve
from stream_rec.filters.sketches import Sketches
from stream_rec.kernels.bundle import Array, Record
from stream_rec.outcomes import limits as outcomes
from stream_rec.ranking.click_model import ClickModel, ClickScratch
from stream_rec.ranking.click_training import ClickTraining
from stream_rec.ranking.exploration import NewItems
from stream_rec.ranking.gates import HistorySummary
from stream_rec.ranking.reranker import Reranker, RerankerScratch
from stream_rec.ranking.taste import Taste
from stream_rec.ranking.usefulness import NeighbourUse
from stream_rec.retrieval.codes import CodedQuery, ItemCodes
from stream_rec.retrieval.moves import RowMoves
from stream_rec.retrieval.query import QueryScratch
from stream_rec.retrieval.sources.chances import Chances
from stream_rec.retrieval.sources.content import Matches
from stream_rec.retrieval.sources.neighbours import Neighbourhood
from stream_rec.retrieval.sources.search import Batch
from stream_rec.settings.model import ModelSettings
from stream_rec.signals.activity import Activity
from stream_rec.signals.baskets import NearLines, NearOrders
from stream_rec.signals.click_rates import ClickRates
from stream_rec.signals.coverage import Coverage
from stream_rec.signals.covisits import Covisits
from stream_rec.signals.crowds import Crowds
from stream_rec.signals.hot import HotItems
from stream_rec.signals.recent import RecentClicks
from stream_rec.signals.revisits import Revisits, RevisitScratch
from stream_rec.signals.trend import Trend
from stream_rec.signals.visits import Visits
from stream_rec.store import effort
from stream_rec.store.capacity import Capacity
from stream_rec.store.clock import Clock, witness_leeway
from stream_rec.store.component import ITEMS, USERS, Column, Component, transient
from stream_rec.store.config import KernelConfig, RandomState
from stream_rec.store.model import Components, Model
from stream_rec.store.scratch import Marks, TopK
from stream_rec.users.actions import Actions
from stream_rec.users.clickers import Clickers
from stream_rec.users.histories import Histories
from stream_rec.users.identity import Forgotten, Identity
from stream_rec.users.impressions import Impressions
from stream_rec.users.orders import Orders
from stream_rec.users.repurchases import Repurchases, RepurchaseScratch
from stream_rec.users.table import Users

LOOKUPS = 64


class Lookups(Component):
    """The clicks whose ids are looked up together."""

    name = "lookups"
    state: Record = transient(
        {
            **dict.fromkeys(("user_hashes", "item_hashes"), Column("u8", LOOKUPS)),
            **dict.fromkeys(("user_rows", "item_rows"), Column("i4", LOOKUPS)),
        },
        None,
    )


COMPONENTS: Components = (
    *(KernelConfig, Capacity, RandomState, Clock),
    *(Users, Histories, Actions, Identity, Forgotten),
    *(Orders, Repurchases, Revisits),
    *(Items, Withdrawn, Categories, Listings, Texts, Attributes, Sketches),
    *(Crowds, Covisits, Clickers, Activity, Visits, Trend, RecentClicks, HotItems, Coverage),
    *(Tokens, Content, TokenPostings),
    *(Embeddings, TokenVectors, Training),
    *dict.fromkeys([each for method in SAMPLERS for each in method.components]),
    *(each for method in LOSSES for each in method.components),
    *outcomes.COMPONENTS,
    *(RowMoves, ItemCodes, Reranker, NeighbourUse),
    *(Impressions, ClickRates, ClickModel, ClickTraining, NewItems),
)
"""Their hooks are called in this order."""

QUERY_SCRATCH: Components = (Marks, TopK, QueryScratch, HistorySummary, RerankerScratch, ClickScratch, Profile, Matches)
QUERY_SCRATCH += (Sieve, CodedQuery, Batch, Taste)
QUERY_SCRATCH += (Neighbourhood, Chances, NearOrders, NearLines, RepurchaseScratch, RevisitScratch)
TRAINING_SCRATCH: Components = (*QUERY_SCRATCH, MiniBatch, Inboxes, Lookups)

MOST_ROWS = 2**31
"""A row's number is an int32."""
_USUAL_EXTRA_BYTES = {USERS: 100, ITEMS: 200}
"""A row's id, and its history or listing."""
_LEAST_BUDGET = 16 << 20
_LARGEST_SHARE = 0.25
"""Of a model's memory, for users or for items."""
_INDEX_COPIES = 3
"""Of an item's vector and label in a snapshot: in the index in use, in the next one, and in the input to that."""
_WORKING_BYTES = 40
"""For each row, while users are evicted or the index is built."""


def build_model(settings: ModelSettings, memory: int, stored: Mapping[str, Array], train: bool) -> Model:
    """Builds a model that takes over the stored arrays, if any. It and its snapshots use `memory` bytes at most."""
    m = bare_model(settings, stored, train)
    m.capacity.attach(m, memory)
    _set_limits(m, memory, train)
    for component in m.components:
        component.prepare(m, settings)
        component.rebuild()
    m.capacity.reserve(m)
    return m


def bare_model(settings: ModelSettings, stored: Mapping[str, Array], train: bool) -> Model:
    """Gives kernels access to stored arrays, and writes to none. It cannot look up ids or learn."""
    m = Model(COMPONENTS, settings, stored)
    loss = next(loss for loss in LOSSES if loss.name == settings.loss)
    m.sampler = sampler = loss.sampler or next(sampler for sampler in SAMPLERS if sampler.name == settings.sampler)
    config, m.absolute = m.config.values, bool(m.embeddings.state["absolute"])
    config["loss"], config["sampler"] = LOSSES.index(loss), SAMPLERS.index(sampler)
    config["prior"], config["accumulator_decay"], config["absolute"] = (
        loss.prior,
        loss.accumulator_decay,
        m.absolute,
    )
    config["popularity_share"], config["adaptive_share"] = sampler.shares(settings)
    config["negatives"], config["batch"] = settings.negatives, sampler.batch_size(settings)
    config["max_history"], config["repeats"], config["rerank"] = settings.max_history, settings.repeats, settings.blend
    config["train"], config["witness_leeway"] = train, witness_leeway(settings)
    config["young_negatives"] = effort.young_negatives(settings)
    config["thorough"] = settings.effort == "thorough"
    return m


def _set_limits(m: Model, memory: int, train: bool) -> None:
    """Shares out the memory. The state gets half of what indexes and working space leave, as a snapshot copies it.

    Users and items can each count on half of that, or on more if the settings ask for more rows.
    """
    largest = max(_LEAST_BUDGET, int(memory * _LARGEST_SHARE))
    row_bytes = {side: m.capacity.row_bytes(side) + extra for side, extra in _USUAL_EXTRA_BYTES.items()}
    asked = {USERS: m.settings.max_users or 0, ITEMS: m.settings.max_items or 0}
    fitting = {side: min(asked[side] or MOST_ROWS, largest // size) for side, size in row_bytes.items()}
    index_row = np.dtype([("vector", "f4", m.settings.dim + 1), ("label", "i8")]).itemsize
    state = (memory - fitting[ITEMS] * _INDEX_COPIES * index_row - sum(fitting.values()) * _WORKING_BYTES) // 2
    for side in row_bytes:
        rows = min(MOST_ROWS, asked[side] or fitting[side])
        own = max(_LEAST_BUDGET, state // 2, rows * row_bytes[side] if asked[side] else 0)
        size = max(own, largest)
        if not train:  # a reader maps what a trainer with more memory may have written, and holds only the growth
            rows, size = rows + len(getattr(m, side)), size + m.capacity.bytes_held(side)
            own = size
        m.capacity.set_limit(side, rows, size, own)
